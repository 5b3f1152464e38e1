/*
 * A call is counted at the first instruction of the code that it runs. That is not always enough: a
 * loop may come back there, Go starts over when it grows a stack, and the kernel cannot probe every
 * instruction. This adds the sites that count each call of one copy of a function once.
 */
#pragma once

#include "kernel/catalogue/instructions.h"

struct call_site {
	uint64_t entry;
	const struct instructions *code; /* of the function that has the entry in it */
	struct arguments arguments;      /* as they are at the entry */

	/* Instructions that jump to the entry without making a call. */
	const struct instructions *jumps;
};

/* If it cannot be counted, or not exactly, this notes a shortfall. */
enum catalogue_status call_site_add(struct program_file *file, const struct call_site *site);

/* Notes one if a switch of @function, or a part that could not be decoded, may jump to its entry.
 */
enum catalogue_status call_site_check_undecoded(struct program_file *file,
						const struct symbol *function,
						const struct instructions *code);
