#include "rules/trigger.h"

#include <string.h>

const char *unit_fault(const char *unit)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_/%";

	return unit[strspn(unit, allowed)] ? "a unit is one word of letters, digits, _, / and %"
					   : NULL;
}

const char *description_fault(const char *description)
{
	for (const char *byte = description; *byte; byte++)
		if ((unsigned char)*byte < ' ' || *byte == 0x7f)
			return "the description has a control character";
	return NULL;
}
