#include "kernel/catalogue/catalogue.h"

#include "base/scoped.h"
#include "kernel/catalogue/kernel-types.h"
#include "kernel/catalogue/selection.h"
#include "kernel/catalogue/trace-format.h"

struct catalogue *catalogue_create(void)
{
	struct catalogue *catalogue = calloc(1, sizeof(*catalogue));

	if (catalogue)
		catalogue->tracefs_root = -1;
	return catalogue;
}

void catalogue_free(struct catalogue *catalogue)
{
	if (!catalogue)
		return;
	trace_formats_close(catalogue);
	kernel_types_free(catalogue->types);
	free(catalogue);
}

void catalogue_forget_events(struct catalogue *catalogue)
{
	trace_formats_close(catalogue);
	*catalogue = (struct catalogue){ .tracefs_root = -1, .types = catalogue->types };
}

static enum catalogue_status select_by_type(struct selection *selection)
{
	switch (selection->query->type) {
	case RULE_KERNEL_TRACEPOINT:
		return select_tracepoints(selection);
	case RULE_KERNEL_SYSCALL_ENTRY:
	case RULE_KERNEL_SYSCALL_EXIT:
	case RULE_KERNEL_SYSCALL_ENTRY_EXIT:
		return select_syscalls(selection);
	case RULE_KERNEL_KPROBE:
		return select_kprobe(selection);
	case RULE_KERNEL_UPROBE:
		return select_uprobe(selection);
	default:
		return selection_fail(selection, CATALOGUE_NO_EVENT,
				      "the catalogue has no events for this type of rule");
	}
}

enum catalogue_status catalogue_select(struct catalogue *catalogue,
				       const struct catalogue_query *query,
				       struct kernel_events *events, struct fault *error)
{
	struct selection selection = { catalogue, query, events, error };
	enum catalogue_status status = select_by_type(&selection);

	if (status == CATALOGUE_NO_MEMORY)
		fault_word(error, "out of memory");
	if (status)
		kernel_events_release(events);
	return status;
}
