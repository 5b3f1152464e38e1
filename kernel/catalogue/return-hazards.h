/*
 * The kernel's return probe puts a trampoline in place of a return address. That stops an unwinder,
 * misleads a function that asks who has called it, and sends a thread that has switched stacks back
 * to another's caller. This judges from a file's symbols where none of that can happen.
 */
#pragma once

#include "kernel/catalogue/program-file.h"

/* The worst first. */
enum hazard {
	HAZARD_OWN_RETURN_ADDRESS,
	HAZARD_EXCEPTIONS,
	HAZARD_COROUTINES,
	HAZARD_LIBRARY,
	HAZARD_SIGNAL_STACK,
	HAZARD_UNKNOWN_CODE,
	HAZARD_NONE,
};

struct hazards {
	enum hazard worst;
	bool has_signal_stack;
};

/* Of a trampoline that stays for a whole call of the function @name. */
struct hazards hazards_find(const struct program_file *file, const char *name);

/* Why that could crash the program. Not for HAZARD_NONE. */
const char *hazard_describe(enum hazard hazard);

/* Whether one that stays only for a call of @import does no harm all the same. */
bool hazards_spare_import(struct hazards hazards, const char *import);
