/* Where the running kernel keeps what programs read of a task, from its BTF. */
#pragma once

#include <stdatomic.h>

#include "consumerd/bpf/fault.h"

enum kernel_fact {
	/* Offsets, in bytes. */
	TASK_STATUS,
	TASK_GROUP_LEADER,
	TASK_REAL_PARENT,
	TASK_START_TIME,
	TASK_THREAD_PID,
	TASK_CRED,
	PID_LEVEL,
	PID_NUMBERS,
	CRED_USER_NS,
	NAMESPACE_UID_MAP,
	NAMESPACE_GID_MAP,
	ID_MAP_COUNT,
	ID_MAP_EXTENTS,
	ID_MAP_FORWARD,
	REGISTERS_SYSCALL,

	UPID_SIZE,

	/* The IDs that programs attach to. */
	HOOK_FORK,
	HOOK_EXEC,
	HOOK_EACH_TASK,
	KERNEL_FACT_COUNT,
};

/* Zero knows nothing yet. Any number of threads may share one. */
struct offsets {
	atomic_int facts[KERNEL_FACT_COUNT]; /* -errno for one that the kernel lacks */
	atomic_bool is_loaded;
};

/* The fact, or -errno. The first call reads the kernel's types, which takes a while. */
int offsets_find(struct offsets *offsets, enum kernel_fact fact, struct fault *fault);
