#include "kernel/catalogue/tail-calls.h"

void tail_calls_release(struct tail_calls *calls)
{
	free(calls->items);
	free(calls->callees.items);
	*calls = (struct tail_calls){ 0 };
}

/* The one that runs before the instruction at @address does, or NULL. */
static struct kernel_event *find_site(const struct program_file *file, uint64_t address,
				      size_t first)
{
	const struct kernel_events *events = file->selection->events;
	uint64_t offset = program_file_offset(file, address, PF_X);

	for (size_t i = first; i < events->count; i++)
		if (events->items[i].uprobe.offset == offset &&
		    !event_is_at_trampoline(&events->items[i]))
			return &events->items[i];
	return NULL;
}

/* It has no fields, and runs no step. NULL without memory. */
static struct kernel_event *add_site(struct program_file *file, uint64_t address,
				     enum site_role role)
{
	struct selection *selection = file->selection;
	struct kernel_event *event = selection_add(selection, KERNEL_EVENT_UPROBE,
						   RETURN_PROBE_PROVIDER, selection->query->name);

	if (!event)
		return NULL;
	event->call.side = CALL_ENTRY;
	event->uprobe.path = selection->events->probe_target;
	event->uprobe.offset = program_file_offset(file, address, PF_X);
	event->uprobe.role = role;
	return event;
}

static bool add_callee(struct program_file *file, uint64_t address, size_t first)
{
	struct kernel_event *return_site = find_site(file, address, first);

	if (return_site)
		return_site->uprobe.role = SITE_COUNTS_IF_HANDED;
	return return_site || add_site(file, address, SITE_FORGETS_UNLESS_HANDED);
}

static bool add_jump(struct program_file *file, const struct tail_call *call, size_t first)
{
	const struct instruction *jump = &call->jump;
	struct kernel_event *event = find_site(file, jump->address, first)
					     ?: add_site(file, jump->address, SITE_HANDS_OVER);

	if (!event)
		return false;
	event->uprobe.condition = jump->flow == FLOW_JUMP ? jump->condition : JUMP_ALWAYS;
	event->uprobe.handover = (struct handover){
		.target = program_file_offset(file, call->target, PF_X),
		.slot = call->slot,
		.distance = (int64_t)(call->slot - jump->address),
	};
	return true;
}

enum catalogue_status tail_calls_add_sites(struct program_file *file, const char *name,
					   const struct tail_calls *calls, size_t first)
{
	bool refuses_probe = calls->has_unprobed_callee;
	bool is_lazy = false;

	array_for_each (call, calls) {
		refuses_probe |=
			call->jump.refuses_probe && addresses_have(&calls->callees, call->target);
		is_lazy |= call->is_lazy;
	}
	if (is_lazy && selection_note_shortfall(
			       file->selection,
			       "'%.200s' jumps through the PLT, and a process's first such call is "
			       "missed if another file has that function too (link with -z now)",
			       name))
		return CATALOGUE_NO_MEMORY;
	if (refuses_probe)
		return selection_note_shortfall(
			file->selection,
			"'%.200s' jumps to another function where the kernel cannot probe, so "
			"after an exception, a return of that one may be taken for its own",
			name);
	array_for_each (callee, &calls->callees)
		if (!add_callee(file, *callee, first))
			return CATALOGUE_NO_MEMORY;
	array_for_each (call, calls)
		if (addresses_have(&calls->callees, call->target) && !add_jump(file, call, first))
			return CATALOGUE_NO_MEMORY;
	return file->selection->events->count > LIMIT_SITES ? program_file_fail_too_many(file)
							    : CATALOGUE_OK;
}

enum catalogue_status tail_calls_check_recursion(struct program_file *file, const char *name,
						 const struct tail_calls *calls,
						 const struct addresses *entries, size_t first)
{
	array_for_each (call, calls) {
		if (!addresses_have(entries, call->target))
			continue;

		const struct kernel_event *site = find_site(file, call->jump.address, first);

		if (!site || site->uprobe.role != SITE_JUMPS_BACK)
			return selection_note_shortfall(
				file->selection,
				"'%.200s' may end by jumping to code that calls it anew, and such "
				"calls return as one",
				name);
	}
	return CATALOGUE_OK;
}
