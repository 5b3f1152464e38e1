/*
 * Where the calls of a function end. The kernel's own return probe puts a trampoline in place of
 * the return address, which stops an exception, upsets a coroutine, and works only 64 calls deep.
 * So this probes the function's own return instructions where it can find them all, and has the
 * kernel take over only for one that ends by jumping elsewhere, in a program where that does no
 * harm (return-hazards.h).
 */
#pragma once

#include "kernel/catalogue/debug-info.h"
#include "kernel/catalogue/instructions.h"

/* The function, as all the code that has its name. */
struct returning_function {
	const char *name;
	struct names pieces;
	const struct addresses *entries; /* of the pieces that a call begins in */
	struct recipe result;
};

/* Makes the file's events from @first on, which are the function's entries, a return probe's. */
enum catalogue_status return_sites_add(struct program_file *file,
				       const struct returning_function *function, size_t first);
