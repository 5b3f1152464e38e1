#include "ctl/client/units.h"

#include <math.h>
#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"

#define SHOWN_DIGITS 3

/* Those that tables use come first, in ascending order for each base. */
static const struct known_unit {
	struct unit unit;
	const char *long_name;
	bool is_shown;
} units[] = {
	{ { "ns", "seconds", 1, 1e9 }, "nanoseconds", true },
	{ { "us", "seconds", 1, 1e6 }, "microseconds", true },
	{ { "ms", "seconds", 1, 1e3 }, "milliseconds", true },
	{ { "s", "seconds", 1, 1 }, "seconds", true },
	{ { "B", "bytes", 1, 1 }, "bytes", true },
	{ { "KiB", "bytes", 0x1p10, 1 }, "kibibytes", true },
	{ { "MiB", "bytes", 0x1p20, 1 }, "mebibytes", true },
	{ { "GiB", "bytes", 0x1p30, 1 }, "gibibytes", true },
	{ { "TiB", "bytes", 0x1p40, 1 }, "tebibytes", true },
	{ { "%", "ratio", 1, 100 }, "percent", true },
	{ { "kB", "bytes", 1e3, 1 }, "kilobytes", false },
	{ { "MB", "bytes", 1e6, 1 }, "megabytes", false },
	{ { "GB", "bytes", 1e9, 1 }, "gigabytes", false },
	{ { "ratio", "ratio", 1, 1 }, "ratio", false },
};

const struct unit *unit_find(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_LENGTH(units); i++)
		if (strcmp(name, units[i].unit.name) == 0 || strcmp(name, units[i].long_name) == 0)
			return &units[i].unit;
	return NULL;
}

char *number_text(long double value, int digits)
{
	long double size = fabsl(value);

	if (size < 0x1p64L && (value == truncl(value) || size >= powl(10, digits) - 0.5L))
		return text_format("%.0Lf", value + 0);
	return text_format("%.*Lg", digits, value);
}

static long double convert(long double value, const struct unit *from, const struct unit *to)
{
	return value * from->multiplier * to->divisor / from->divisor / to->multiplier;
}

char *quantity_text(long double value, const struct unit *unit)
{
	const struct unit *best = value ? NULL : unit;

	for (const struct known_unit *each = units; value && each->is_shown; each++)
		if (strcmp(each->unit.base, unit->base) == 0 &&
		    (!best || fabsl(convert(value, unit, &each->unit)) >= 0.9995L))
			best = &each->unit;
	if (!best || (!value && strcmp(unit->base, "ratio") == 0))
		return text_format("0%%");

	AUTO_FREE char *number = number_text(convert(value, unit, best), SHOWN_DIGITS);

	return text_format("%s%s%s", number, *best->name == '%' ? "" : " ", best->name);
}
