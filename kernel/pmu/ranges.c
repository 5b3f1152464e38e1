#include "kernel/pmu/ranges.h"

#include <stdlib.h>

static bool take_number(const char **text, uint32_t limit, unsigned long *number)
{
	char *end;

	if (**text < '0' || **text > '9')
		return false;
	*number = strtoul(*text, &end, 10);
	*text = end;
	return *number < limit;
}

static bool take_range(const char **text, uint32_t limit, struct ranges *ranges)
{
	unsigned long first;
	unsigned long last;

	if (!take_number(text, limit, &first))
		return false;
	last = first;
	if (**text == '-') {
		++*text;
		if (!take_number(text, limit, &last) || last < first)
			return false;
	}
	while (first <= last)
		ranges_add(ranges, first++);
	return true;
}

bool ranges_parse(const char *text, uint32_t limit, struct ranges *ranges)
{
	*ranges = (struct ranges){ 0 };
	if (!*text)
		return true;
	do {
		if (!take_range(&text, limit, ranges))
			return false;
	} while (*text++ == ',');
	return text[-1] == '\0';
}

uint32_t ranges_end(const struct ranges *ranges)
{
	for (uint32_t word = LIMIT_CPUS / 64; word--;)
		if (ranges->words[word])
			return 64 * (word + 1) - __builtin_clzll(ranges->words[word]);
	return 0;
}
