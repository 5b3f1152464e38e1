#include "rules/pattern.h"

#include <stddef.h>

bool pattern_matches(const char *pattern, const char *text)
{
	/* Only the latest star ever needs to take more, so one place to resume from is enough. */
	const char *after_star = NULL;
	const char *star_end = NULL;

	for (;;) {
		if (*pattern == '*') {
			after_star = ++pattern;
			star_end = text;
			if (!*pattern)
				return true;
			continue;
		}
		if (!*text)
			return !*pattern;
		if (*pattern == '\\' && (pattern[1] == '*' || pattern[1] == '\\'))
			pattern++;
		if (*pattern == *text) {
			pattern++;
			text++;
		} else if (after_star) {
			pattern = after_star;
			text = ++star_end;
		} else {
			return false;
		}
	}
}
