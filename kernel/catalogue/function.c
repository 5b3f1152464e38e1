/*
 * Finds all the code that a call of a function can begin in: each function of that name, the
 * compiler's clones of it, an IFUNC's implementations, and its inlined copies.
 */
#include <string.h>

#include "base/text.h"
#include "kernel/catalogue/call-sites.h"
#include "kernel/catalogue/clone-name.h"
#include "kernel/catalogue/derived.h"
#include "kernel/catalogue/go.h"
#include "kernel/catalogue/ifunc.h"
#include "kernel/catalogue/parameters.h"
#include "kernel/catalogue/reachable-code.h"
#include "kernel/catalogue/references.h"
#include "kernel/catalogue/register-uses.h"
#include "kernel/catalogue/return-sites.h"
#include "kernel/catalogue/split-units.h"

/* Each takes a link of the channel's, and tens of milliseconds to detach. */
#define LIMIT_INLINED_COPIES 256
#define LIMIT_ALIASES 256

/* A symbol of the function's code. */
struct piece {
	const struct symbol *symbol;
	enum clone_kind kind;
	struct instructions code;
};

struct search {
	struct program_file *file;
	char name[LIMIT_SYMBOL_LENGTH + 1];
	const char *version;
	bool is_go;
	const char *obstacle; /* why a symbol that has the name cannot be probed */

	struct names resolvers;
	struct addresses implementations;
	struct names aliases;
	ARRAY(struct piece) pieces;
	struct addresses entries; /* of the pieces that a call begins in */

	struct debug_info *info; /* which has no file until it is opened */
	struct copy_search copies;
};

static void search_release(struct search *search)
{
	free(search->resolvers.items);
	free(search->implementations.items);
	free(search->aliases.items);
	array_for_each (piece, &search->pieces)
		instructions_release(&piece->code);
	free(search->pieces.items);
	free(search->entries.items);
	free(search->copies.whole.items);
	free(search->copies.inlined.items);
	free(search->copies.defined.items);
}

static struct piece *find_piece(const struct search *search, uint64_t address)
{
	array_for_each (piece, &search->pieces)
		if (piece->symbol->address == address)
			return piece;
	return NULL;
}

static enum catalogue_status add_piece(struct search *search, const struct symbol *symbol,
				       enum clone_kind kind)
{
	struct piece *known = find_piece(search, symbol->address);

	if (known && symbol->size > known->symbol->size)
		known->symbol = symbol;
	if (known)
		return CATALOGUE_OK;
	if (search->pieces.count == LIMIT_SITES)
		return program_file_fail_too_many(search->file);
	if (!array_append(&search->pieces, (struct piece){ .symbol = symbol, .kind = kind }) ||
	    (kind < CLONE_PART && !array_append(&search->entries, symbol->address)))
		return CATALOGUE_NO_MEMORY;
	return CATALOGUE_OK;
}

/* clang may add a suffix to the name of the IFUNC that picks among a function's versions. */
static bool has_the_name(const struct search *search, const struct symbol *symbol)
{
	const char *rest = symbol->name;

	return symbol_is_named(symbol, search->name, strlen(search->name)) ||
	       (symbol->type == STT_GNU_IFUNC && skip_prefix(&rest, search->name) &&
		strcmp(rest, ".ifunc") == 0) ||
	       (search->is_go && go_symbol_is_of(symbol, search->name));
}

static enum catalogue_status consider(struct search *search, const struct symbol *symbol)
{
	if (!symbol->is_defined)
		search->obstacle = "it only imports it, so probe the library that defines it";
	else if (!symbol_is_function(symbol))
		search->obstacle = "that symbol is not a function's";
	else if (*search->version &&
		 strcmp(search->version, symbol_version(search->file->elf, symbol)) != 0)
		search->obstacle = "it has the function, but not in that version";
	else if (symbol->type == STT_FUNC)
		return add_piece(search, symbol, CLONE_RENAMED);
	else if (search->resolvers.count < LIMIT_ALIASES &&
		 !array_append(&search->resolvers, symbol))
		return CATALOGUE_NO_MEMORY;
	return CATALOGUE_OK;
}

static enum catalogue_status find_named(struct search *search)
{
	enum catalogue_status status = CATALOGUE_OK;

	array_for_each (symbol, &search->file->symbols)
		if (!status && has_the_name(search, symbol))
			status = consider(search, symbol);
	return status;
}

static enum catalogue_status find_implementations(struct search *search)
{
	enum catalogue_status status = CATALOGUE_OK;

	array_for_each (resolver, &search->resolvers)
		if (!status && (resolver == search->resolvers.items ||
				resolver[-1]->address != (*resolver)->address))
			status = ifunc_find_implementations(search->file, *resolver,
							    &search->implementations);
	array_for_each (address, &search->implementations)
		if (!status)
			status = add_piece(search,
					   symbols_find_function(&search->file->symbols, *address),
					   CLONE_RENAMED);
	return status;
}

static enum clone_kind relation_of(const struct search *search, const struct symbol *symbol)
{
	enum clone_kind kind = CLONE_UNRELATED;

	if (!memchr(symbol->name, '.', symbol->name_length))
		return kind;
	if (!*search->version)
		kind = clone_kind_of(symbol->name, symbol->name_length, search->name,
				     strlen(search->name));
	array_for_each (alias, &search->aliases)
		if (kind == CLONE_UNRELATED && symbol->name_length > (*alias)->name_length)
			kind = clone_kind_of(symbol->name, symbol->name_length, (*alias)->name,
					     (*alias)->name_length);
	return kind;
}

/* A clone is named after whichever of the function's names it was defined under. */
static enum catalogue_status find_clones(struct search *search)
{
	const struct symbols *symbols = &search->file->symbols;
	enum catalogue_status status = CATALOGUE_OK;

	array_for_each (symbol, symbols)
		if (symbol->type == STT_FUNC && symbol->name_length &&
		    search->aliases.count < LIMIT_ALIASES && find_piece(search, symbol->address) &&
		    !array_append(&search->aliases, symbol))
			return CATALOGUE_NO_MEMORY;
	array_for_each (symbol, symbols) {
		enum clone_kind kind = symbol->type == STT_FUNC && symbol->is_defined
					       ? relation_of(search, symbol)
					       : CLONE_UNRELATED;

		if (!status && kind != CLONE_UNRELATED)
			status = add_piece(search, symbol, kind);
	}
	return status;
}

/* One that the user has named with its suffix is taken as the machine has it. */
static bool names_a_clone(const struct search *search)
{
	return !search->is_go && strchr(search->name, '.');
}

/* As "__libc_malloc" is to "malloc", or one of a C++ constructor's two names is to the other. */
static bool looks_like_alias(const struct symbol *a, const struct symbol *b)
{
	size_t differences = 0;

	for (size_t i = 0; a->name_length == b->name_length && i < a->name_length; i++)
		differences += a->name[i] != b->name[i];
	return a->is_weak || b->is_weak || (starts_with(a->name, "_Z") && differences == 1) ||
	       (starts_with(a->name, "__") || starts_with(b->name, "__")) ||
	       memmem(a->name, a->name_length, b->name, b->name_length) ||
	       memmem(b->name, b->name_length, a->name, a->name_length);
}

/* Without DWARF, only its name suggests whether another symbol there is an alias or was folded. */
static enum catalogue_status note_namesake(struct search *search)
{
	array_for_each (named, &search->aliases) {
		if (!has_the_name(search, *named) || *search->version)
			continue;
		array_for_each (other, &search->aliases)
			if ((*other)->address == (*named)->address &&
			    !looks_like_alias(*named, *other))
				return selection_note_shortfall(
					search->file->selection,
					"'%.200s' has the same code as '%.200s', whose calls are "
					"counted too: it is an alias, or the build has folded the "
					"two into one",
					search->name, (*other)->name);
	}
	return CATALOGUE_OK;
}

static enum catalogue_status find_copies(struct search *search)
{
	enum catalogue_status status = names_a_clone(search) || search->info->file
					       ? CATALOGUE_OK
					       : debug_info_open(search->info, search->file);

	search->copies = (struct copy_search){
		.entries = &search->entries,
		.aliases = &search->aliases,
		.name = *search->version ? NULL : search->name,
		.ignores_origins = search->resolvers.count,
	};
	if (status || !debug_info_search(search->info, &search->copies))
		return status ?: CATALOGUE_NO_MEMORY;
	if (!search->copies.whole.count && !names_a_clone(search))
		return note_namesake(search);
	if (!search->copies.twins[1] || search->resolvers.count)
		return CATALOGUE_OK;
	return selection_note_shortfall(search->file->selection,
					"the build has folded '%.200s' and '%.200s' into one, so "
					"the calls of both are counted",
					search->copies.twins[0], search->copies.twins[1]);
}

static enum catalogue_status decode_pieces(struct search *search)
{
	enum catalogue_status status = CATALOGUE_OK;

	array_for_each (piece, &search->pieces)
		if (!status)
			status = instructions_decode_reachable(search->file, piece->symbol,
							       piece->symbol->address, &piece->code)
					 ?: call_site_check_undecoded(search->file, piece->symbol,
								      &piece->code);
	return status;
}

/* From another clone, a jump to the entry is a call of the function by itself. */
static bool continues_into(const struct search *search, const struct piece *from,
			   const struct piece *to)
{
	return from == to || from->kind == CLONE_COLD ||
	       addresses_have(&search->implementations, from->symbol->address);
}

static bool find_jumps(const struct search *search, const struct piece *to, uint64_t entry,
		       struct instructions *jumps)
{
	array_for_each (from, &search->pieces) {
		if (!continues_into(search, from, to))
			continue;
		array_for_each (instruction, &from->code)
			if (instruction->flow == FLOW_JUMP && instruction->target == entry &&
			    !array_append(jumps, *instruction))
				return false;
	}
	return true;
}

/* Go wraps a function for its other convention, and a generic one for each type. */
static bool is_wrapper(const struct search *search, const struct piece *piece)
{
	array_for_each (instruction, &piece->code)
		if (instruction->target != piece->symbol->address &&
		    find_piece(search, instruction->target))
			return true;
	return false;
}

static enum passing passing_of(const struct search *search, const struct piece *piece)
{
	if (piece->kind == CLONE_SPECIALIZED)
		return PASSING_CHANGED;
	return piece->symbol->is_local && !search->is_go ? PASSING_PRIVATE : PASSING_STANDARD;
}

static struct arguments arguments_of(struct search *search, const struct piece *piece)
{
	enum architecture architecture = search->file->architecture;
	enum convention convention =
		search->is_go ? go_convention(search->file, piece->symbol) : CONVENTION_C;
	struct arguments arguments = arguments_at_entry(architecture, convention);
	enum passing passing = passing_of(search, piece);

	/*
	 * Go gives a generic function a hidden one, and its own table does not say how assembly
	 * takes them.
	 */
	if (piece->symbol->is_go_assembly || (search->is_go && strchr(piece->symbol->name, '[')))
		return (struct arguments){ 0 };

	/* On its stack, Go packs what is narrower than a word. */
	if (search->is_go && arguments.recipes[0].type != RECIPE_REGISTER)
		return arguments;
	if (architecture == ARCHITECTURE_I386)
		i386_find_arguments(search->file, piece->symbol, &arguments);
	array_for_each (copy, &search->copies.whole) {
		if (copy->entry == piece->symbol->address) {
			arguments_describe(search->info, copy, passing, &arguments);
			return arguments;
		}
	}
	return passing == PASSING_CHANGED ? (struct arguments){ 0 } : arguments;
}

static enum catalogue_status add_entry(struct search *search, const struct piece *piece)
{
	AUTO_INSTRUCTIONS jumps = { 0 };
	struct call_site site = { piece->symbol->address, &piece->code, arguments_of(search, piece),
				  &jumps };

	if (search->is_go)
		site.entry = go_skip_stack_check(&piece->code, site.entry);
	if (!find_jumps(search, piece, site.entry, &jumps))
		return CATALOGUE_NO_MEMORY;
	return call_site_add(search->file, &site);
}

/* A probe anywhere but at an instruction would corrupt it, and a linker leaves stale DWARF. */
static enum catalogue_status add_inlined(struct search *search, struct copy *copy, size_t *count)
{
	struct program_file *file = search->file;
	const struct symbol *around = symbols_find_function(&file->symbols, copy->entry);
	const struct symbol *host = symbols_find_function(&file->symbols, copy->host_entry);
	AUTO_INSTRUCTIONS code = { 0 };
	AUTO_INSTRUCTIONS jumps = { 0 };
	struct call_site site = { copy->entry, &code, .jumps = &jumps };

	if (!host || host->address != copy->host_entry || !host->address)
		return CATALOGUE_OK;
	if (++*count > LIMIT_INLINED_COPIES || !around)
		return CATALOGUE_OK;

	enum catalogue_status status = instructions_decode(file, around, &code);

	if (status || !instructions_find(&code, copy->entry))
		return status;
	instructions_release(&code);
	status = instructions_decode_reachable(file, around, copy->entry, &code);
	if (status)
		return status;
	array_for_each (jump, &code)
		if (jump->flow == FLOW_JUMP && jump->target == copy->entry &&
		    libdw.dwarf_haspc(&copy->die, jump->address) > 0 &&
		    !array_append(&jumps, *jump))
			return CATALOGUE_NO_MEMORY;
	site.arguments = arguments_at_entry(file->architecture,
					    search->is_go ? CONVENTION_GO : CONVENTION_C);
	arguments_describe(search->info, copy, PASSING_INLINED, &site.arguments);
	return call_site_add(file, &site);
}

static enum catalogue_status add_inlined_copies(struct search *search, size_t *count)
{
	enum catalogue_status status = CATALOGUE_OK;

	array_for_each (copy, &search->copies.inlined)
		if (!status)
			status = add_inlined(search, copy, count);
	if (status || !*count)
		return status;
	if (*count > LIMIT_INLINED_COPIES)
		return selection_note_shortfall(
			search->file->selection,
			"'%.200s' is inlined in %zu places, of which only %d are probed",
			search->name, *count, LIMIT_INLINED_COPIES);
	return selection_note_shortfall(search->file->selection,
					"'%.200s' is inlined in %zu place%s: each is counted where "
					"the debug information says that "
					"it begins, but an optimizer can merge or move such calls",
					search->name, *count, *count == 1 ? "" : "s");
}

/*
 * Without DWARF, all that shows of an inlined beginning is its call of the rest. That is a site,
 * except of a return probe.
 */
static enum catalogue_status add_calls_of_parts(struct search *search)
{
	struct program_file *file = search->file;
	AUTO_ADDRESSES parts = { 0 };
	AUTO_INSTRUCTIONS callers = { 0 };

	array_for_each (piece, &search->pieces)
		if (piece->kind == CLONE_PART && !array_append(&parts, piece->symbol->address))
			return CATALOGUE_NO_MEMORY;

	enum catalogue_status status =
		parts.count ? code_find_callers(file, &parts, &callers) : CATALOGUE_OK;

	array_for_each (caller, &callers) {
		const struct symbol *function =
			symbols_find_function(&file->symbols, caller->address);
		const struct piece *own = function ? find_piece(search, function->address) : NULL;
		bool is_sure =
			caller->flow == FLOW_CALL || caller->condition.truth == JUMP_ALWAYS.truth;
		struct kernel_event *event;

		if (status || (own && (own->kind != CLONE_PART || caller->flow == FLOW_JUMP)))
			continue;
		status = selection_note_shortfall(
			file->selection,
			"the beginning of '%.200s' is inlined in other functions, and with no "
			"debug information, only the calls that get past it are counted there",
			search->name);
		if (!status && is_sure && !caller->refuses_probe &&
		    !selection_is_of_returns(file->selection))
			status = program_file_add_site(file, "uprobe", caller->address, &event);
	}
	return status;
}

/* Go's own table tells of them, but not where each call begins. */
static enum catalogue_status note_inlined_go(struct search *search)
{
	size_t count;

	if (!go_count_inlined_copies(search->file, search->name, &count))
		return CATALOGUE_NO_MEMORY;
	if (!count)
		return CATALOGUE_OK;
	return selection_note_shortfall(
		search->file->selection,
		"'%.200s' is inlined in %zu place%s, where it cannot be "
		"counted without debug information (link without -s and -w)",
		search->name, count, count == 1 ? "" : "s");
}

static enum catalogue_status note_inlined_in_split_units(struct search *search)
{
	AUTO_ADDRESSES pieces = { 0 };
	bool is_inlined;

	array_for_each (piece, &search->pieces)
		if (!array_append(&pieces, piece->symbol->address))
			return CATALOGUE_NO_MEMORY;
	if (!split_units_find_inlining(search->info, &search->entries, &pieces, &is_inlined))
		return CATALOGUE_NO_MEMORY;
	if (!is_inlined)
		return CATALOGUE_OK;
	return selection_note_shortfall(
		search->file->selection,
		"'%.200s' is inlined, where it cannot be counted without the .dwo files (keep them "
		"and the program where only root can write, or build without -gsplit-dwarf)",
		search->name);
}

static enum catalogue_status note_unused(struct search *search)
{
	bool is_used = search->is_go || search->resolvers.count || search->copies.whole.count ||
		       !search->pieces.count;
	enum catalogue_status status = CATALOGUE_OK;

	array_for_each (alias, &search->aliases)
		is_used |= (*alias)->dynamic_index != 0;
	array_for_each (piece, &search->pieces)
		if (!status && piece->kind < CLONE_PART)
			status = function_find_use(search->file, piece->symbol, &is_used);
	if (status || is_used)
		return status;
	return selection_note_shortfall(
		search->file->selection,
		"nothing in the file calls '%.200s' or has its address: it is unused, or inlined "
		"everywhere, where it cannot be counted without debug information (build with -g)",
		search->name);
}

/* A copy that is inlined has no return. */
static enum catalogue_status add_returns(struct search *search, size_t first)
{
	struct program_file *file = search->file;
	struct returning_function function = { search->name, .entries = &search->entries,
					       .result = result_at_return(file->architecture) };
	enum catalogue_status status = CATALOGUE_OK;

	if (search->copies.inlined.count)
		status = selection_note_shortfall(
			file->selection,
			"'%.200s' is inlined in places, where it has no return to probe",
			search->name);
	if (search->copies.whole.count)
		result_describe(search->copies.whole.items, file->architecture, &function.result);
	array_for_each (piece, &search->pieces)
		if (!array_append(&function.pieces, piece->symbol))
			status = CATALOGUE_NO_MEMORY;
	if (!status && file->selection->events->count > first)
		status = return_sites_add(file, &function, first);
	free(function.pieces.items);
	return status;
}

static enum catalogue_status add_sites(struct search *search)
{
	size_t first = search->file->selection->events->count;
	enum catalogue_status status = find_copies(search) ?: decode_pieces(search);
	size_t inlined = 0;

	array_for_each (piece, &search->pieces)
		if (!status && piece->kind < CLONE_PART &&
		    !(search->is_go && is_wrapper(search, piece)))
			status = add_entry(search, piece);
	if (!status && search->copies.lacks_units && !search->resolvers.count)
		status = note_inlined_in_split_units(search);
	if (!status && selection_is_of_returns(search->file->selection))
		return add_returns(search, first) ?: add_calls_of_parts(search);
	if (!status)
		status = add_inlined_copies(search, &inlined);
	if (!status && search->is_go && !search->info->dwarf)
		status = note_inlined_go(search);
	return status || inlined ? status : add_calls_of_parts(search);
}

static enum catalogue_status explain_absence(struct search *search)
{
	struct program_file *file = search->file;
	const char *wanted = file->location->symbol;
	struct nearest nearest = { .wanted = wanted };

	if (file->selection->shortfall)
		return program_file_fail(file, CATALOGUE_BAD_FILE, "cannot be probed: %s",
					 file->selection->shortfall);
	if (search->obstacle)
		return program_file_fail(file, CATALOGUE_NO_EVENT, "has no function '%.400s': %s",
					 wanted, search->obstacle);
	if (*file->debug.stale && !file->symbols.has_full_table)
		return program_file_fail(
			file, CATALOGUE_NO_EVENT,
			"does not export '%.250s', and its debug file '%.400s' is of another build",
			wanted, file->debug.stale);
	array_for_each (symbol, &file->symbols)
		if (symbol_is_function(symbol) && *symbol->name)
			nearest_offer(&nearest, symbol->name);
	if (!nearest.best)
		return program_file_fail(file, CATALOGUE_NO_EVENT,
					 "names none of its functions: it has been stripped, and "
					 "its debug file is not installed");
	return program_file_fail(
		file, CATALOGUE_NO_EVENT, "has no function '%.250s'; the nearest is '%.250s'%s",
		wanted, nearest.best,
		file->symbols.has_full_table
			? ""
			: " (it is stripped, and its debug file is not installed)");
}

enum catalogue_status function_add_named_sites(struct program_file *file, struct debug_info *info)
{
	const char *wanted = file->location->symbol;
	size_t length = strcspn(wanted, "@");
	__attribute__((cleanup(search_release))) struct search search = {
		.file = file,
		.info = info,
		.version = wanted + length + strspn(wanted + length, "@"),
	};

	memcpy(search.name, wanted, length);
	search.is_go = go_names_function(file, search.name);

	enum catalogue_status status = find_named(&search);

	if (!status && search.is_go && search.pieces.count &&
	    selection_is_of_returns(file->selection))
		return program_file_fail(
			file, CATALOGUE_BAD_FILE,
			"is a Go program, which a return probe would crash, since Go moves and "
			"walks its stacks (count the calls of '%.200s' with a uprobe)",
			search.name);
	if (!status && file->selection->query->only_checks && search.pieces.count)
		return CATALOGUE_OK;
	if (!status)
		status = find_implementations(&search);
	if (!status && !search.is_go)
		status = find_clones(&search);
	if (!status)
		status = add_sites(&search) ?: note_unused(&search);
	if (!status)
		status = selection_derive_fields(file->selection);
	return status || file->selection->events->count > file->selection->named_count
		       ? status
		       : explain_absence(&search);
}

enum catalogue_status function_add_sites(struct program_file *file)
{
	__attribute__((cleanup(debug_info_close))) struct debug_info info = { 0 };

	return function_is_glob(file) ? function_add_glob_sites(file)
				      : function_add_named_sites(file, &info);
}
