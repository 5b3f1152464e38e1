#include <string.h>

#include "kernel/catalogue/registers.h"
#include "kernel/catalogue/symbols.h"
#include "kernel/catalogue/usdt.h"

struct search {
	struct program_file *file;
	struct nearest nearest;
	const char *obstacle; /* why a symbol that has the name cannot be probed */
	bool has_full_table;
};

static enum catalogue_status add_function(struct program_file *file, const struct symbol *symbol)
{
	struct kernel_event *event;

	if (GELF_ST_TYPE(symbol->entry.st_info) == STT_GNU_IFUNC)
		return program_file_fail(
			file, CATALOGUE_BAD_FILE,
			"has no code of its own for '%.400s': that is an IFUNC, which picks an "
			"implementation when the file is loaded (probe a caller or, if the file is "
			"not stripped, that implementation by its own name)",
			file->location->symbol);

	enum catalogue_status status =
		program_file_add_site(file, "uprobe", symbol->entry.st_value, &event);

	if (event && !kernel_event_add_function_arguments(event, file->address_size == 4))
		return CATALOGUE_NO_MEMORY;
	return status;
}

static enum catalogue_status consider(struct search *search, const struct symbol_iterator *symbols,
				      const struct symbol *symbol)
{
	const char *wanted = search->file->location->symbol;
	size_t length = strcspn(wanted, "@");
	const char *version = wanted + length + strspn(wanted + length, "@");
	unsigned int type = GELF_ST_TYPE(symbol->entry.st_info);
	bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
	bool is_defined = symbol->entry.st_shndx != SHN_UNDEF;

	if (!symbol_is_named(symbol, wanted, length)) {
		if (is_function && is_defined && search->nearest.wanted)
			nearest_offer(&search->nearest, symbol->name);
	} else if (!is_defined) {
		search->obstacle = "it only imports it, so probe the library that defines it";
	} else if (!is_function) {
		search->obstacle = "that symbol is not a function's";
	} else if (*version && strcmp(version, symbol_version(symbols, symbol)) != 0) {
		search->obstacle = "it has the function, but not in that version";
	} else {
		return add_function(search->file, symbol);
	}
	return CATALOGUE_OK;
}

static enum catalogue_status search_symbols(struct search *search)
{
	struct symbol_iterator symbols = { .elf = search->file->elf };
	enum catalogue_status status = CATALOGUE_OK;
	struct symbol symbol;

	while (!status && symbol_next(&symbols, &symbol)) {
		search->has_full_table |= symbols.header.sh_type == SHT_SYMTAB;
		status = consider(search, &symbols, &symbol);
	}
	return status;
}

/* Every function of the name is a site: each version of it, and each static one. */
static enum catalogue_status add_functions(struct program_file *file)
{
	const char *wanted = file->location->symbol;
	struct search search = { .file = file };
	enum catalogue_status status = search_symbols(&search);

	if (status || file->selection->events->count)
		return status;
	if (search.obstacle)
		return program_file_fail(file, CATALOGUE_NO_EVENT, "has no function '%.400s': %s",
					 wanted, search.obstacle);

	/* Comparing names is slow, so it is left for a second pass. */
	search.nearest.wanted = wanted;
	(void)search_symbols(&search);
	if (!search.nearest.best)
		return program_file_fail(file, CATALOGUE_NO_EVENT,
					 "names none of its functions: it has been stripped");
	return program_file_fail(
		file, CATALOGUE_NO_EVENT, "has no function '%.250s'; the nearest is '%.250s'%s",
		wanted, search.nearest.best,
		search.has_full_table ? "" : " (it is stripped, and names only what it exports)");
}

enum catalogue_status select_uprobe(struct selection *selection)
{
	struct probe_location location;
	__attribute__((cleanup(program_file_close))) struct program_file file = {
		.selection = selection,
		.location = &location,
	};
	enum catalogue_status status = selection_parse_location(selection, &location);

	if (!status)
		status = program_file_open(&file);
	if (status)
		return status;
	return location.type == PROBE_USDT ? usdt_add_sites(&file) : add_functions(&file);
}
