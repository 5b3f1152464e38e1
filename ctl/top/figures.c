#include "ctl/top/figures.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"

#define SPARK_LEVELS 8
#define FRACTION_DIGITS 6

static double magnitude(double number)
{
	return number < 0 ? -number : number;
}

char *figure_short(double number)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E", "Z" };
	size_t prefix = 0;

	if (number == 0)
		return text_format("0");
	for (; magnitude(number) >= 999.5 && prefix + 1 < ARRAY_LENGTH(prefixes); prefix++)
		number /= 1000;

	int decimals = (magnitude(number) < 99.95) + (magnitude(number) < 9.995);

	return text_format("%.*f%s", decimals, number, prefixes[prefix]);
}

char *figure_exact(int64_t number)
{
	AUTO_FREE char *digits = text_format("%" PRId64, number);
	size_t length = strlen(digits);
	char *text = allocate(2 * length, 1);

	for (size_t i = 0, end = 0; i < length; i++) {
		if (i > (number < 0) && (length - i) % 3 == 0)
			text[end++] = ',';
		text[end++] = digits[i];
	}
	return text;
}

char *figure_total(long double number, const struct unit *unit, bool exact)
{
	if (unit)
		return quantity_text(number, unit);
	if (!exact)
		return figure_short((double)number);
	if (number != truncl(number) || number < INT64_MIN || number > INT64_MAX)
		return number_text(number, FRACTION_DIGITS);
	return figure_exact((int64_t)number);
}

char *figure_sparkline(const struct history *history, int width)
{
	static const char *const glyphs[][SPARK_LEVELS] = {
		{ "_", ".", ":", "-", "=", "+", "*", "#" },
		{ "\u2581", "\u2582", "\u2583", "\u2584", "\u2585", "\u2586", "\u2587", "\u2588" },
	};
	int count = MIN(width, (int)history->count);
	char *text = allocate(width + 1, sizeof("\u2588"));
	char *end = text + sprintf(text, "%*s", width - count, "");
	double lowest = 0;
	double highest = 0;

	for (int i = 0; i < count; i++) {
		lowest = MIN(lowest, history->rates[i]);
		highest = MAX(highest, history->rates[i]);
	}
	for (int i = count - 1; i >= 0; i--) {
		double height = history->rates[i] - lowest;
		/* Only the floor itself gets the lowest glyph, so a trickle differs from none. */
		int level = height > 0
				    ? (int)(1.5 + height / (highest - lowest) * (SPARK_LEVELS - 2))
				    : 0;

		end = stpcpy(end, glyphs[locale_is_utf8()][level]);
	}
	return text;
}

char *figure_name(const char *escaped, int width)
{
	size_t whole = shown_width(escaped);

	if ((int)whole <= width)
		return text_format("%s", escaped);

	const char *mark = locale_is_utf8() ? "\u2026" : "...";
	size_t room = MAX(width - (int)shown_width(mark), 0);
	size_t tail = room - room / 2;
	size_t skipped = whole - tail;

	while (shown_width(escaped + shown_length(escaped, skipped)) > tail)
		skipped++;
	return text_format("%.*s%s%s", (int)shown_length(escaped, room / 2), escaped, mark,
			   escaped + shown_length(escaped, skipped));
}
