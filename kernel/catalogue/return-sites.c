#include "kernel/catalogue/return-sites.h"

#include <string.h>

#include "base/text.h"
#include "kernel/catalogue/indirect-jumps.h"
#include "kernel/catalogue/reachable-code.h"
#include "kernel/catalogue/result.h"
#include "kernel/catalogue/return-hazards.h"
#include "kernel/catalogue/tail-calls.h"

/* Each takes a link of the channel's, and tens of milliseconds to detach. */
#define LIMIT_RETURNS 256
#define LIMIT_FOLLOWED_FUNCTIONS 16

struct return_site {
	uint64_t address;
	const struct symbol *function;
	bool is_jump; /* to an import, for which alone the kernel replaces the return address */
};

/* Where a call enters some code. */
struct start {
	const struct symbol *function;
	uint64_t address;
};

/* A walk through all the code that a call can end in. */
struct walk {
	struct program_file *file;
	const struct returning_function *function;
	struct hazards hazards;
	bool follows_tail_calls;
	size_t followed_count;
	ARRAY(struct start) starts;
	ARRAY(struct return_site) returns;
	struct tail_calls jumps;
	struct addresses cold_parts; /* that a switch leads to */
	bool has_other_exits;
};

static void walk_release(struct walk *walk)
{
	free(walk->starts.items);
	free(walk->returns.items);
	free(walk->cold_parts.items);
	tail_calls_release(&walk->jumps);
}

static bool is_borrowed(const struct walk *walk, const struct symbol *function)
{
	array_for_each (piece, &walk->function->pieces)
		if ((*piece)->address == function->address)
			return false;
	return true;
}

static bool function_has(const struct symbol *function, uint64_t address)
{
	return address - function->address < function->size;
}

/* False without memory. */
static bool note_return(struct walk *walk, struct return_site site)
{
	array_for_each (known, &walk->returns)
		if (known->address == site.address)
			return true;
	return array_append(&walk->returns, site);
}

/* A function and its cold part are each walked whole. False without memory. */
static bool note_jump(struct walk *walk, const struct symbol *from, uint64_t target)
{
	const struct symbol *callee = NULL;

	if (function_has(from, target))
		return true;
	array_for_each (start, &walk->starts) {
		if (!function_has(start->function, target))
			continue;
		callee = start->function;
		if (target == start->address || symbol_may_be_cold(from) ||
		    symbol_may_be_cold(callee))
			return true;
	}
	if (!callee && walk->follows_tail_calls &&
	    walk->followed_count++ < LIMIT_FOLLOWED_FUNCTIONS)
		callee = symbols_find_function(&walk->file->symbols, target);
	if (callee && callee->size && walk->starts.count < LIMIT_RETURNS)
		return array_append(&walk->starts, (struct start){ callee, target });
	walk->has_other_exits = true;
	return true;
}

/* False without memory. */
static bool follow(struct walk *walk, const struct symbol *from, struct tail_call call)
{
	return array_append(&walk->jumps, call) && note_jump(walk, from, call.target);
}

/* For a jump, which may be indirect. False without memory. */
static bool note_exit(struct walk *walk, const struct symbol *from, const struct instruction *jump)
{
	bool leaves = jump->flow != FLOW_JUMP || !function_has(from, jump->target);
	const struct relocation *import =
		leaves && walk->follows_tail_calls ? jump_find_import(walk->file, jump) : NULL;

	if (!import && jump->flow == FLOW_JUMP)
		return follow(walk, from, (struct tail_call){ *jump, jump->target, 0, false });
	if (import && hazards_spare_import(walk->hazards, import->import)) {
		if (!instruction_may_continue(jump) && !jump->refuses_probe)
			return note_return(walk, (struct return_site){ jump->address, from, true });
	} else if (import && import->value) {
		const struct symbol *own =
			symbols_find_function(&walk->file->symbols, import->value);

		if (own && own->type == STT_FUNC)
			return follow(walk, from,
				      (struct tail_call){
					      *jump, import->value, import->address,
					      import->is_of_plt &&
						      program_file_binds_lazily(walk->file) });
	}
	walk->has_other_exits = true;
	return true;
}

/* Nothing calls a cold part. False without memory. */
static bool note_callee(struct walk *walk, const struct symbol *function)
{
	AUTO_INSTRUCTIONS first = { 0 };

	if (!is_borrowed(walk, function) || (*function->name && symbol_may_be_cold(function)) ||
	    addresses_have(&walk->cold_parts, function->address))
		return true;
	if (instructions_decode(walk->file, &(struct symbol){ .address = function->address },
				&first))
		return false;
	walk->jumps.has_unprobed_callee |= !first.count || first.items->refuses_probe;
	return addresses_add(&walk->jumps.callees, function->address);
}

/* False without memory. */
static bool note_far_cases(struct walk *walk, const struct symbol *function,
			   const struct instructions *code)
{
	AUTO_ADDRESSES cases = { 0 };
	bool has_memory = switch_find_far_cases(walk->file, code, &cases);

	array_for_each (address, &cases) {
		const struct symbol *part = symbols_find_function(&walk->file->symbols, *address);

		/* No probe can tell where that jump is going. */
		if (*address == function->address)
			walk->jumps.has_unprobed_callee |= is_borrowed(walk, function);
		else if (part)
			has_memory = has_memory && note_jump(walk, function, *address) &&
				     addresses_add(&walk->cold_parts, part->address);
	}
	return has_memory;
}

/* Assembly may run on into the next function. A compiler ends one with a call or a trap at most. */
static bool runs_off_its_end(const struct instructions *code)
{
	const struct instruction *last = code->items + code->count - 1;

	while (last > code->items && last->is_nop)
		last--;
	return last->flow <= FLOW_JUMP && instruction_may_continue(last);
}

static enum catalogue_status walk_function(struct walk *walk, struct start start)
{
	const struct symbol *function = start.function;
	AUTO_INSTRUCTIONS code = { 0 };
	enum catalogue_status status =
		instructions_decode_reachable(walk->file, function, start.address, &code);

	if (status || !note_callee(walk, function) || !note_far_cases(walk, function, &code))
		return status ?: CATALOGUE_NO_MEMORY;
	walk->has_other_exits |=
		!code.count || !function->size || code.is_doubtful || runs_off_its_end(&code);
	array_for_each (instruction, &code) {
		bool returns = instruction->exit == EXIT_RETURN;
		bool jumps = instruction->flow == FLOW_JUMP ||
			     (instruction->exit == EXIT_INDIRECT_JUMP &&
			      !jump_is_switch(walk->file, &code, instruction));

		walk->has_other_exits |= returns && instruction->refuses_probe;
		if ((jumps && !note_exit(walk, function, instruction)) ||
		    (returns && !note_return(walk, (struct return_site){ instruction->address,
									 function, false })))
			return CATALOGUE_NO_MEMORY;
	}
	return CATALOGUE_OK;
}

static enum catalogue_status find_returns(struct walk *walk, bool follows_tail_calls)
{
	enum catalogue_status status = CATALOGUE_OK;

	if (follows_tail_calls && !program_file_load_relocations(walk->file))
		return CATALOGUE_NO_MEMORY;
	walk->follows_tail_calls = follows_tail_calls;
	walk->has_other_exits = false;
	walk->followed_count = walk->starts.count = walk->returns.count = 0;
	tail_calls_release(&walk->jumps);
	array_for_each (piece, &walk->function->pieces)
		if (!array_append(&walk->starts, (struct start){ *piece, (*piece)->address }))
			return CATALOGUE_NO_MEMORY;
	for (size_t i = 0; !status && i < walk->starts.count; i++)
		status = walk_function(walk, walk->starts.items[i]);
	walk->has_other_exits |= walk->returns.count > LIMIT_RETURNS;
	return status;
}

static enum catalogue_status finish_return(struct kernel_event *event,
					   const struct returning_function *function)
{
	event->call.side = CALL_RETURN;
	return !function->result.size ||
			       kernel_event_add_field(event, RETURN_FIELD, function->result)
		       ? CATALOGUE_OK
		       : CATALOGUE_NO_MEMORY;
}

/* For the entry that is the event at @index. */
static enum catalogue_status add_trampoline(struct program_file *file,
					    const struct returning_function *function, size_t index)
{
	struct selection *selection = file->selection;
	struct kernel_event *event =
		selection_add(selection, KERNEL_EVENT_UPROBE, RETURN_PROBE_PROVIDER,
			      selection->events->items[index].name);

	if (!event)
		return CATALOGUE_NO_MEMORY;

	struct kernel_event *entry = &selection->events->items[index];

	entry->call.has_trampoline = event->call.has_trampoline = true;
	event->call.popped_bytes = return_address_size(file->architecture);
	/* Each turn of a loop there adds a return, and all come at once. */
	event->call.is_shared = entry->uprobe.role == SITE_COUNTS_UNLESS_JUMPED_TO;
	event->uprobe.path = entry->uprobe.path;
	event->uprobe.offset = entry->uprobe.offset;
	return finish_return(event, function);
}

static enum catalogue_status add_returns(const struct walk *walk, size_t first)
{
	struct program_file *file = walk->file;
	const struct kernel_events *events = file->selection->events;
	enum catalogue_status status = CATALOGUE_OK;
	size_t entries_end = events->count;

	array_for_each (site, &walk->returns) {
		uint64_t offset = program_file_offset(file, site->address, PF_X);
		struct kernel_event *event = NULL;

		status = status
				 ?: program_file_add_site(file, RETURN_PROBE_PROVIDER,
							  site->address, &event);
		if (event) {
			event->call.is_shared =
				!addresses_have(walk->function->entries, site->function->address);
			event->call.is_borrowed = is_borrowed(walk, site->function);
			event->call.has_trampoline = site->is_jump;
			if (site->is_jump)
				event->call.popped_bytes = return_address_size(file->architecture);
			status = finish_return(event, walk->function);
		}
		for (size_t i = first; !status && i < entries_end; i++) {
			events->items[i].call.has_trampoline |= site->is_jump;
			/* A function that does nothing but leave cannot mind a trampoline. */
			if (events->items[i].uprobe.offset == offset)
				status = add_trampoline(file, walk->function, i);
		}
	}
	return status;
}

static enum catalogue_status
add_trampolines(struct program_file *file, const struct returning_function *function, size_t first)
{
	const struct kernel_events *events = file->selection->events;
	enum catalogue_status status = CATALOGUE_OK;

	for (size_t i = first, end = events->count; !status && i < end; i++)
		if (events->items[i].uprobe.role != SITE_JUMPS_BACK)
			status = add_trampoline(file, function, i);
	return status;
}

enum catalogue_status return_sites_add(struct program_file *file,
				       const struct returning_function *function, size_t first)
{
	const struct kernel_events *events = file->selection->events;
	__attribute__((cleanup(walk_release))) struct walk walk = { .file = file,
								    .function = function };
	enum catalogue_status status = find_returns(&walk, false);

	walk.hazards = walk.has_other_exits ? hazards_find(file, function->name)
					    : (struct hazards){ .worst = HAZARD_NONE };

	bool has_hazard = walk.hazards.worst != HAZARD_NONE;

	for (size_t i = first; i < events->count; i++) {
		free(events->items[i].provider);
		events->items[i].provider = strdup(RETURN_PROBE_PROVIDER);
		events->items[i].call.side = CALL_ENTRY;
		if (!events->items[i].provider)
			return CATALOGUE_NO_MEMORY;
	}
	if (!status && has_hazard)
		status = find_returns(&walk, true);
	if (!status)
		status = result_check(file, function);
	if (status)
		return status;
	if (walk.has_other_exits && has_hazard)
		return program_file_fail(
			file, CATALOGUE_BAD_FILE,
			"could crash under a return probe on '%.200s': that ends by jumping "
			"elsewhere, or has code that cannot be told from data, "
			"so the kernel would replace its return address, and %s (probe its caller)",
			function->name, hazard_describe(walk.hazards.worst));
	if (walk.has_other_exits)
		return add_trampolines(file, function, first);
	file->selection->never_returns = !walk.returns.count;
	if (!walk.returns.count)
		return program_file_fail(file, CATALOGUE_BAD_FILE,
					 "has no return to probe in '%.200s', which never returns",
					 function->name);
	return add_returns(&walk, first)
		       ?: tail_calls_add_sites(file, function->name, &walk.jumps, first)
		       ?: tail_calls_check_recursion(file, function->name, &walk.jumps,
						     function->entries, first);
}
