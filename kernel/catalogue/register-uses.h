/*
 * A compiler that knows all the callers of a function need not keep to the convention. On x86, the
 * code shows what it has done instead, by reading a register that it has not written.
 */
#pragma once

#include "kernel/catalogue/instructions.h"

/*
 * Corrects @arguments, which are those of the stack, for a function of 32-bit x86 that has been
 * decoded. What its code leaves in doubt is not known.
 */
void i386_find_arguments(struct program_file *file, const struct symbol *function,
			 struct arguments *arguments);

/* Whether some code after @call reads the result. False if that cannot be told, as on arm64. */
bool call_uses_result(struct program_file *file, const struct instruction *call);
