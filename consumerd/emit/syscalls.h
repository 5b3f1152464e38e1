/*
 * One program serves the entries of all system calls, and one their exits. It looks up the call's
 * row in a table, which says what code to run and has that code's parameters. Calls that differ
 * only in their keys share code, so '*' makes a program no longer than one name does.
 */
#pragma once

#include "consumerd/emit/emitter.h"

struct target {
	const struct kernel_event *event;
	const Tracer__Binding *binding;
};

/*
 * These give a descriptor, or -errno with the fault filled in. Each takes from @targets only its
 * own kind. The first fills @epochs, which is 0 for the rows that need no duration, and the second
 * stamps the entries of the others.
 */
int program_for_exits(const struct workshop *shop, const struct target *targets, size_t count,
		      uint64_t epochs[SYSCALL_ROWS]);
int program_for_entries(const struct workshop *shop, const struct target *targets, size_t count,
			const uint64_t epochs[SYSCALL_ROWS]);
