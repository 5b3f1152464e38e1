/*
 * What a tracer needs from the running kernel, besides loading programs: BPF maps, the layout of
 * the kernel's own structures, and words for a call that it refused.
 */
#pragma once

#include <linux/bpf.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/fault.h"

/* The helpers that read memory are only for programs under a licence that the GPL can take. */
#define PROGRAM_LICENCE "Dual MIT/GPL"

/* Gives @err, a negative errno value, and words it with a remedy: "cannot @doing". */
int fault_from_call(struct fault *fault, int err, const char *doing);

/* Each of these gives a descriptor, or -errno. The first has keys of 4 bytes, which index it. */
int map_new_array(enum bpf_map_type type, const char *name, uint32_t value_size, uint32_t count);

/* One that mmap() takes. */
int map_new_shared(const char *name, uint32_t value_size, uint32_t count);

/* The first is a shared one, and the second holds @count of those, of any length. */
int map_new_inner(const char *name, uint32_t value_size, uint32_t count);
int map_new_outer(const char *name, uint32_t value_size, uint32_t count);

/* With @data as its values. */
int map_new_constant(const char *name, const void *data, uint32_t value_size, uint32_t count);

/* A value for each task that is given one, which goes when the task does. */
int map_new_task_storage(const char *name, uint32_t value_size);

/* Maps a shared one. NULL, with errno, if that fails. */
void *map_memory(int map, size_t size);

/* Returns once every program that is running has finished: 0, or -errno. */
int outwait_programs(void);

/* Where the kernel keeps what programs read of a task, from its BTF. */
enum kernel_fact {
	/* Offsets, in bytes. */
	TASK_STATUS,
	TASK_GROUP_LEADER,
	TASK_REAL_PARENT,
	TASK_START_TIME,
	TASK_START_SINCE_BOOT,
	TASK_THREAD_PID,
	TASK_CRED,
	TASK_NAME,
	TASK_MEMORY,
	MEMORY_ARGUMENTS,
	MEMORY_ENVIRONMENT_END,
	TASK_FILE_SYSTEM,
	FILE_SYSTEM_ROOT,
	TASK_FILES,
	FILES_TABLE,
	TABLE_FILES,
	PID_LEVEL,
	PID_NUMBERS,
	CRED_USER_NS,
	NAMESPACE_UID_MAP,
	NAMESPACE_GID_MAP,
	ID_MAP_COUNT,
	ID_MAP_EXTENTS,
	ID_MAP_FORWARD,
	REGISTERS_SYSCALL,
	CGROUP_NODE,
	CGROUP_ROOT,
	CGROUP_ROOT_NUMBER,
	NODE_ID,
	EXEC_FILE,
	EXEC_PATH,
	FILE_PATH,
	FILE_INODE,
	PATH_ENTRY,
	ENTRY_NAME,
	NAME_TEXT,
	INODE_NUMBER,
	TASK_CGROUPS,
	CGROUPS_UNIFIED,
	NODE_NAME,
	NODE_PARENT,
	NODE_GUARDED_PARENT, /* its name from Linux 6.15 */
	MEMORY_PROGRAM,
	TASK_THREAD,
	THREAD_POINTER,
	UPID_NAMESPACE,
	NAMESPACE_IDS,
	IDS_TREE,
	TREE_HEAD,
	TREE_NODE_SHIFT,
	TREE_NODE_SLOTS,
	PID_TASKS,
	TASK_PID_LINKS,
	CGROUP_PARENT,
	TASK_ID,
	TASK_PROBES,
	PROBES_DEPTH,

	/* For stacks and samples. */
	TASK_GROUP_ID,
	MEMORY_MAPLE_TREE,
	MEMORY_RED_BLACK_TREE,
	MAPLE_ROOT,
	MAPLE_SLOTS,
	MAPLE_GAP_SLOTS,
	MAPPING_START,
	MAPPING_END,
	MAPPING_FLAGS,
	MAPPING_PAGE,
	MAPPING_FILE,
	MAPPING_PRIVATE,
	MAPPING_NODE,
	INODE_FILE_SYSTEM,
	INODE_SIZE,
	INODE_MODIFIED,
	INODE_HIDDEN_MODIFIED,
	INODE_MODIFIED_SECONDS,
	INODE_MODIFIED_NANOSECONDS,
	ENTRY_PARENT,
	PATH_MOUNT,
	MOUNT_ROOT,
	MOUNT_INNER,
	MOUNT_PARENT,
	MOUNT_POINT,
	MOUNT_ID,
	REGISTERS_STACK_POINTER,
	PERF_EVENT_HARDWARE,
	HARDWARE_INTERRUPTS,
	HARDWARE_PERIOD,
	HARDWARE_TIMER,
	TIMER_DUE_TIME,

	UPID_SIZE,

	/*
	 * The IDs of struct pt_regs, and of a function that has the verifier take a number for one.
	 */
	REGISTERS_TYPE,
	CAST_FUNCTION,

	/* The IDs that programs attach to. */
	HOOK_FORK,
	HOOK_EXEC,
	HOOK_EACH_TASK,
	KERNEL_FACT_COUNT,
};

/* Zero knows nothing yet. Any number of threads may share one. */
struct offsets {
	atomic_int facts[KERNEL_FACT_COUNT]; /* -errno for one that the kernel lacks */
	atomic_bool can_cast;                /* with CAST_FUNCTION */
	atomic_bool is_loaded;
};

struct btf;

/* Spares offsets_find() the reading of @types, if another has read them. They may be NULL. */
void offsets_learn(struct offsets *offsets, const struct btf *types);

/* The fact, or -errno. The first call reads the kernel's types, which takes a while. */
int offsets_find(struct offsets *offsets, enum kernel_fact fact, struct fault *fault);
