#include "ctl/client/units.h"

#include <math.h>
#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"

#define SHOWN_DIGITS 3

char *number_text(long double value, int digits)
{
	long double size = fabsl(value);

	if (size < 0x1p64L && (value == truncl(value) || size >= powl(10, digits) - 0.5L))
		return text_format("%.0Lf", value + 0);
	return text_format("%.*Lg", digits, value);
}

char *quantity_text(long double value, const struct unit *unit)
{
	const struct unit *best = value ? NULL : unit;

	for (const struct unit *each = units; value && each->is_shown; each++)
		if (strcmp(each->base, unit->base) == 0 &&
		    (!best || fabsl(unit_convert(value, unit, each)) >= 0.9995L))
			best = each;
	if (!best || (!value && strcmp(unit->base, "ratio") == 0))
		return text_format("0%%");

	AUTO_FREE char *number = number_text(unit_convert(value, unit, best), SHOWN_DIGITS);

	return text_format("%s%s%s", number, *best->name == '%' ? "" : " ", best->name);
}
