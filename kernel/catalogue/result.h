/*
 * An optimizer leaves out a result that no caller needs, and DWARF does not say so. gcc does that
 * in a clone, and LLVM in any local function. A return probe's `ret` is then whatever is left over.
 */
#pragma once

#include "kernel/catalogue/return-sites.h"

/* Notes a shortfall if the rule reads a result that may not be there. */
enum catalogue_status result_check(struct program_file *file,
				   const struct returning_function *function);
