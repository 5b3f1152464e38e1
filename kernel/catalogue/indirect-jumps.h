/* This tells where a jump that has no fixed target goes: to a case of a switch, or to an import. */
#pragma once

#include "kernel/catalogue/instructions.h"

/* @jump is an indirect one among a function's @code. */
bool jump_is_switch(const struct program_file *file, const struct instructions *code,
		    const struct instruction *jump);

/*
 * Adds the cases of a function's switches that lie in its cold part, or are its very start. False
 * without memory.
 */
bool switch_find_far_cases(const struct program_file *file, const struct instructions *code,
			   struct addresses *cases);

/*
 * The loader's word that @jump goes by, either itself or through a stub of the PLT; or NULL. The
 * file's relocations have to be loaded.
 */
const struct relocation *jump_find_import(struct program_file *file,
					  const struct instruction *jump);
