/*
 * The units that Tally knows by name. A metric's unit is any word, but for these, tables choose a
 * prefix that suits each number, as in 1.2 ms, and Prometheus gets the base unit.
 */
#pragma once

struct unit {
	const char *name;
	const char *base; /* "seconds", "bytes" or "ratio" */

	/* The factor to the base unit is a fraction, since no double is exactly 1e-9. */
	double multiplier;
	double divisor;
};

/* NULL for any other name, and for NULL. */
const struct unit *unit_find(const char *name);

/* With a NULL @unit, @value as it is. */
static inline double unit_to_base(const struct unit *unit, double value)
{
	return unit ? value * unit->multiplier / unit->divisor : value;
}

/* An integer in full, and any other number to at least @digits digits. The caller frees it. */
char *number_text(long double value, int digits);

/* For people, such as "3.4 MiB". The caller frees it. */
char *quantity_text(long double value, const struct unit *unit);
