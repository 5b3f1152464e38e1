/*
 * A return probe may follow its function's last jump into other functions, and probe their returns.
 * Those have callers of their own, and a call that an exception has ended looks like one that is
 * still under way. So each such jump is probed, to say that it hands its call over, and so is the
 * start of each such function, to forget a call that nothing has handed to it.
 */
#pragma once

#include "kernel/catalogue/instructions.h"

struct tail_call {
	struct instruction jump;
	uint64_t target;
	uint64_t slot; /* the loader's word that it goes by, or 0 */
	bool is_lazy;  /* that is filled only by the first call */
};

struct tail_calls {
	ARRAY(struct tail_call);
	struct addresses callees;
	bool has_unprobed_callee;
};

void tail_calls_release(struct tail_calls *calls);

/* For the return probe on @name, whose sites are the file's events from @first on. */
enum catalogue_status tail_calls_add_sites(struct program_file *file, const char *name,
					   const struct tail_calls *calls, size_t first);

/* Notes a shortfall if a jump makes a new call at one of the function's own @entries. */
enum catalogue_status tail_calls_check_recursion(struct program_file *file, const char *name,
						 const struct tail_calls *calls,
						 const struct addresses *entries, size_t first);
