#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "kernel/catalogue/syscall-arguments.h"
#include "kernel/catalogue/syscall-names.h"
#include "rules/pattern.h"

#define COMPAT_PREFIX "compat_"
#define UNKNOWN_NAME "unknown"

struct call {
	enum syscall_abi abi;
	int32_t number;
	const char *name;
	char event_name[64];
};

/* So that "openat" takes both ABIs' calls, and "c*" does not take every 32-bit one. */
static bool matches(const char *glob, const void *candidate)
{
	const struct call *call = candidate;
	bool names_abi = starts_with(glob, COMPAT_PREFIX);

	return pattern_matches(glob, names_abi ? call->event_name : call->name);
}

static bool add_signed(struct kernel_event *event, const char *name, enum recipe_type type,
		       uint32_t size)
{
	return kernel_event_add_field(
		event, name, (struct recipe){ .type = type, .size = size, .is_signed = true });
}

static bool add_results(struct kernel_event *event)
{
	uint32_t size = event->syscall.abi == SYSCALL_ABI_COMPAT ? sizeof(int32_t) : sizeof(long);

	return add_signed(event, "ret", RECIPE_SYSCALL_RETURN, size) &&
	       add_signed(event, "errno", RECIPE_SYSCALL_ERRNO, size) &&
	       add_signed(event, "duration", RECIPE_SYSCALL_DURATION, sizeof(int64_t));
}

static enum catalogue_status add(struct selection *selection, const struct call *call,
				 enum kernel_event_type type)
{
	struct kernel_event *event = selection_add(selection, type, "syscall", call->event_name);
	bool is_known = call->number != SYSCALL_UNKNOWN;

	if (!event)
		return CATALOGUE_NO_MEMORY;
	event->syscall.abi = call->abi;
	event->syscall.number = call->number;
	if (selection->query->omit_fields)
		return CATALOGUE_OK;
	if (!is_known && !add_signed(event, "number", RECIPE_SYSCALL_NUMBER, sizeof(int32_t)))
		return CATALOGUE_NO_MEMORY;

	enum catalogue_status status =
		syscall_add_arguments(selection, event, is_known ? call->name : NULL);

	if (!status && type == KERNEL_EVENT_SYSCALL_EXIT && !add_results(event))
		return CATALOGUE_NO_MEMORY;
	return status;
}

static enum catalogue_status consider(struct selection *selection, enum syscall_abi abi,
				      int32_t number, struct nearest *nearest)
{
	enum rule_type type = selection->query->type;
	enum catalogue_status status = CATALOGUE_OK;
	struct call call = {
		.abi = abi,
		.number = number,
		.name = number == SYSCALL_UNKNOWN ? UNKNOWN_NAME : syscall_name(abi, number),
	};

	if (!call.name)
		return CATALOGUE_OK;
	snprintf(call.event_name, sizeof(call.event_name), "%s%s",
		 abi == SYSCALL_ABI_COMPAT ? COMPAT_PREFIX : "", call.name);
	if (!selection_wants(selection, matches, &call)) {
		nearest_offer(nearest, call.name);
		return CATALOGUE_OK;
	}
	if (type != RULE_KERNEL_SYSCALL_EXIT)
		status = add(selection, &call, KERNEL_EVENT_SYSCALL_ENTRY);
	if (!status && type != RULE_KERNEL_SYSCALL_ENTRY)
		status = add(selection, &call, KERNEL_EVENT_SYSCALL_EXIT);
	return status;
}

enum catalogue_status select_syscalls(struct selection *selection)
{
	enum syscall_abi last =
		sizeof(long) > sizeof(int32_t) ? SYSCALL_ABI_COMPAT : SYSCALL_ABI_NATIVE;
	struct nearest nearest = { .wanted = selection->query->name };
	enum catalogue_status status = CATALOGUE_OK;

	for (enum syscall_abi abi = SYSCALL_ABI_NATIVE; abi <= last && !status; abi++) {
		for (int32_t number = 0; number < SYSCALL_NUMBER_LIMIT && !status; number++)
			status = consider(selection, abi, number, &nearest);
		if (!status)
			status = consider(selection, abi, SYSCALL_UNKNOWN, &nearest);
	}
	if (!status && !selection->events->count)
		return selection_fail_empty(selection, "system call", &nearest);
	return status;
}
