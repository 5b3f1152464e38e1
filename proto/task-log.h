/*
 * The task log has what /proc forgets: which process forked which, and how often each has changed
 * cgroup. BPF programs write it, and the session daemon reads it to place processes in the scopes
 * of user rules. A process has the entry of its PID's low bits, until another takes that.
 */
#pragma once

#include <stdint.h>

#define TASK_LOG_ENTRIES 65536
#define TASK_LOG_PID_BITS 22
#define TASK_LOG_WAS_PARENT (UINT64_C(1) << 63)

struct task_entry {
	uint64_t process;   /* 0 while it is being written */
	uint64_t forker;    /* or its parent when the log began, with TASK_LOG_WAS_PARENT */
	uint64_t moves;     /* that the session daemon has yet to take */
	uint64_t last_move; /* stands for the process and its cgroup, so that staying is no move */
};

struct task_log {
	struct task_entry entries[TASK_LOG_ENTRIES];
};

/* Stands for one process since boot. @started_at is in clock ticks, as in /proc/PID/stat. */
static inline uint64_t task_log_name(uint32_t pid, uint64_t started_at)
{
	return started_at << TASK_LOG_PID_BITS | pid;
}

static inline uint64_t task_log_start_of(uint64_t name)
{
	return name >> TASK_LOG_PID_BITS;
}

static inline uint32_t task_log_pid_of(uint64_t name)
{
	return name & ((1U << TASK_LOG_PID_BITS) - 1);
}

/* The name of the last process to have had @pid; 0 if the log has forgotten. */
static inline uint64_t task_log_find(const struct task_log *log, uint32_t pid)
{
	uint64_t name =
		__atomic_load_n(&log->entries[pid % TASK_LOG_ENTRIES].process, __ATOMIC_ACQUIRE);

	return task_log_pid_of(name) == pid ? name : 0;
}

/* Likewise. */
static inline uint64_t task_log_forker(const struct task_log *log, uint64_t name)
{
	const struct task_entry *entry = &log->entries[name % TASK_LOG_ENTRIES];

	if (__atomic_load_n(&entry->process, __ATOMIC_ACQUIRE) != name)
		return 0;

	uint64_t forker = __atomic_load_n(&entry->forker, __ATOMIC_ACQUIRE);

	return __atomic_load_n(&entry->process, __ATOMIC_RELAXED) == name ? forker : 0;
}

/* How often @pid has moved since the session daemon last asked. 0 if @log is NULL. */
static inline uint64_t task_log_take_moves(struct task_log *log, uint32_t pid)
{
	if (!log)
		return 0;

	struct task_entry *entry = &log->entries[pid % TASK_LOG_ENTRIES];

	return __atomic_load_n(&entry->moves, __ATOMIC_ACQUIRE)
		       ? __atomic_exchange_n(&entry->moves, 0, __ATOMIC_SEQ_CST)
		       : 0;
}
