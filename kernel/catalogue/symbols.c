#include "kernel/catalogue/symbols.h"

#include <limits.h>
#include <string.h>

#define VERSION_INDEX_MASK 0x7fff

static bool next_table(struct symbol_iterator *iterator)
{
	while ((iterator->table = elf_nextscn(iterator->elf, iterator->table))) {
		GElf_Shdr *header = gelf_getshdr(iterator->table, &iterator->header);

		if (header && (header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM)) {
			iterator->entries = elf_getdata(iterator->table, NULL);
			iterator->next = 0;
			return true;
		}
	}
	return false;
}

bool symbol_next(struct symbol_iterator *iterator, struct symbol *symbol)
{
	for (;;) {
		if (!iterator->entries ||
		    !gelf_getsym(iterator->entries, iterator->next++, &symbol->entry)) {
			if (!next_table(iterator))
				return false;
			continue;
		}
		symbol->name =
			elf_strptr(iterator->elf, iterator->header.sh_link, symbol->entry.st_name);
		if (symbol->name && *symbol->name) {
			symbol->name_length = strcspn(symbol->name, "@");
			return true;
		}
	}
}

bool symbol_is_named(const struct symbol *symbol, const char *name, size_t length)
{
	return symbol->name_length == length && memcmp(symbol->name, name, length) == 0;
}

static Elf_Data *find_section(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return elf_getdata(section, NULL);
	return NULL;
}

static const char *name_version(Elf *elf, unsigned int index)
{
	GElf_Shdr header = { 0 };
	Elf_Data *definitions = find_section(elf, SHT_GNU_verdef, &header);
	GElf_Verdef definition;
	GElf_Verdaux name;

	for (uint64_t at = 0; at <= INT_MAX && gelf_getverdef(definitions, (int)at, &definition);
	     at += definition.vd_next) {
		if (definition.vd_ndx == index && at + definition.vd_aux <= INT_MAX &&
		    gelf_getverdaux(definitions, (int)(at + definition.vd_aux), &name))
			return elf_strptr(elf, header.sh_link, name.vda_name) ?: "";
		if (!definition.vd_next)
			break;
	}
	return "";
}

const char *symbol_version(const struct symbol_iterator *iterator, const struct symbol *symbol)
{
	const char *suffix = symbol->name + symbol->name_length;
	GElf_Versym version;
	GElf_Shdr header;

	if (iterator->header.sh_type != SHT_DYNSYM)
		return suffix + strspn(suffix, "@");

	Elf_Data *versions = find_section(iterator->elf, SHT_GNU_versym, &header);

	if (!gelf_getversym(versions, iterator->next - 1, &version))
		return "";
	return name_version(iterator->elf, version & VERSION_INDEX_MASK);
}
