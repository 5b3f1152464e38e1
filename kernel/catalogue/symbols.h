/* The symbols of a program: those of its full table, if it has one, and its dynamic ones. */
#pragma once

#include "kernel/catalogue/program-file.h"

struct symbol {
	const char *name;   /* these two last as long as the file */
	size_t name_length; /* a full table may have "@VERSION" after it */
	GElf_Sym entry;
};

/* Set `elf` and zero the rest. */
struct symbol_iterator {
	Elf *elf;
	Elf_Scn *table;
	GElf_Shdr header;
	Elf_Data *entries;
	int next;
};

bool symbol_next(struct symbol_iterator *iterator, struct symbol *symbol);

bool symbol_is_named(const struct symbol *symbol, const char *name, size_t length);

/* Of the symbol that @iterator gave last; "" if it has none. */
const char *symbol_version(const struct symbol_iterator *iterator, const struct symbol *symbol);
