/* Where the running kernel keeps what programs read of a task, from its BTF. */
#pragma once

#include <stdint.h>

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

/* Zero knows nothing yet. The kernel's types are loaded when first needed, and take megabytes. */
struct offsets {
	struct btf *types;
	int32_t known[KERNEL_FACT_COUNT]; /* one more than the fact */
};

/* The fact, or -errno. */
int offsets_find(struct offsets *offsets, enum kernel_fact fact, struct fault *fault);

/* Frees the types. What it has found it still knows. */
void offsets_trim(struct offsets *offsets);
