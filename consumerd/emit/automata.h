/*
 * Patterns as finite automata, so that a program matches one with a single pass over a string.
 * A table has a row for each state, which gives the next state for each byte. It starts in state 0.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/fixed-limits.h"

typedef uint16_t automaton_row_t[256];

/* Above all states. The terminator always leads to one of these, and any other byte may. */
enum {
	AUTOMATON_REJECTS = 0xfffe,
	AUTOMATON_ACCEPTS = 0xffff,
};

/* A pattern of rules/pattern.h, without its escapes. */
struct glob {
	uint8_t bytes[LIMIT_PATTERN_LENGTH + 1];
	bool follows_star[LIMIT_PATTERN_LENGTH + 1];
	size_t length;
};

void glob_parse(struct glob *glob, const char *pattern);

/* Whether it has no star, unless at its end. */
bool glob_is_anchored(const struct glob *glob);

/* The tables of one program. Zero is empty. */
struct automata {
	automaton_row_t *rows;
	size_t row_count;

	struct automaton *items;
	size_t count;
};

/* Gives the first row of the table, which has a state more than @glob has bytes; or -ENOMEM. */
int automata_add(struct automata *automata, const struct glob *glob);
void automata_release(struct automata *automata);
