#include "ctl/trigger/echo.h"

#include <stdio.h>

#include "base/scoped.h"
#include "ctl/cli/escape.h"

static void echo(const char *dashes, const char *name, const char *value)
{
	if (!value)
		return;

	AUTO_FREE char *quoted = escape_for_shell(value);

	printf(" %s%s=%s", dashes, name, quoted);
}

void echo_option(const char *name, const char *value)
{
	echo("--", name, value);
}

void echo_field(const char *name, const char *value)
{
	echo("", name, value);
}
