/*
 * A state is how many of the pattern's bytes have matched. Between two stars the earliest match is
 * always good enough, so a mismatch falls back only within its own part of the pattern, as in the
 * search of Knuth, Morris and Pratt.
 */
#include "consumerd/emit/automata.h"

#include <string.h>

#include "consumerd/grow.h"

struct automaton {
	struct glob glob;
	size_t first_row;
};

void glob_parse(struct glob *glob, const char *pattern)
{
	memset(glob, 0, sizeof(*glob));
	for (; *pattern && glob->length < LIMIT_PATTERN_LENGTH; pattern++) {
		if (*pattern == '*') {
			glob->follows_star[glob->length] = true;
			continue;
		}
		pattern += *pattern == '\\' && (pattern[1] == '*' || pattern[1] == '\\');
		glob->bytes[glob->length++] = *pattern;
	}
}

bool glob_is_anchored(const struct glob *glob)
{
	return !memchr(glob->follows_star, true, glob->length);
}

static void fill_row(automaton_row_t row, uint16_t next)
{
	for (size_t byte = 0; byte < 256; byte++)
		row[byte] = next;
}

static void build(automaton_row_t *rows, const struct glob *glob)
{
	/* Where the input would have led without its first byte since the star. */
	size_t fallback = AUTOMATON_REJECTS;

	for (size_t state = 0; state <= glob->length; state++) {
		bool is_last = state == glob->length;

		if (glob->follows_star[state]) {
			fill_row(rows[state], is_last ? AUTOMATON_ACCEPTS : state);
			fallback = state;
		} else if (fallback == AUTOMATON_REJECTS) {
			fill_row(rows[state], AUTOMATON_REJECTS);
		} else {
			memcpy(rows[state], rows[fallback], sizeof(*rows));
			fallback = rows[fallback][glob->bytes[state]];
		}
		rows[state][glob->bytes[state]] = state + 1;
		rows[state][0] = is_last ? AUTOMATON_ACCEPTS : AUTOMATON_REJECTS;
	}
}

static bool is_same(const struct glob *a, const struct glob *b)
{
	return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0 &&
	       memcmp(a->follows_star, b->follows_star, a->length + 1) == 0;
}

int automata_add(struct automata *automata, const struct glob *glob)
{
	size_t first_row = automata->row_count;

	for (size_t i = 0; i < automata->count; i++)
		if (is_same(&automata->items[i].glob, glob))
			return (int)automata->items[i].first_row;
	if (GROW(automata->items, automata->count, automata->count + 1) ||
	    GROW(automata->rows, first_row, first_row + glob->length + 1))
		return -ENOMEM;
	automata->items[automata->count++] = (struct automaton){ *glob, first_row };
	automata->row_count += glob->length + 1;
	build(automata->rows + first_row, glob);
	return (int)first_row;
}

void automata_release(struct automata *automata)
{
	free(automata->rows);
	free(automata->items);
}
