/* The types of event rules, with the numbers of control.proto's. */
#pragma once

#include <stdbool.h>

enum rule_type {
	RULE_USER_TRACEPOINT,
	RULE_KERNEL_PMU,
	RULE_KERNEL_TRACEPOINT,
	RULE_KERNEL_SYSCALL_ENTRY,
	RULE_KERNEL_SYSCALL_EXIT,
	RULE_KERNEL_SYSCALL_ENTRY_EXIT,
	RULE_KERNEL_KPROBE,
	RULE_KERNEL_UPROBE,
	RULE_TYPE_COUNT,
};

static inline bool rule_type_is_kernel(enum rule_type type)
{
	return type != RULE_USER_TRACEPOINT;
}

/* Its events come from the kernel's catalogue, have fields, and are counted by BPF programs. */
static inline bool rule_type_is_traced(enum rule_type type)
{
	return rule_type_is_kernel(type) && type != RULE_KERNEL_PMU;
}

/* It has a location, and its name is the one that its event is given, not a glob. */
static inline bool rule_type_is_probe(enum rule_type type)
{
	return type == RULE_KERNEL_KPROBE || type == RULE_KERNEL_UPROBE;
}

/* A machine has a list of its events. */
static inline bool rule_type_is_listed(enum rule_type type)
{
	return type == RULE_KERNEL_PMU || type == RULE_KERNEL_TRACEPOINT ||
	       type == RULE_KERNEL_SYSCALL_ENTRY || type == RULE_KERNEL_SYSCALL_EXIT;
}

/* Its name is a glob, and it may have exclusions. */
static inline bool rule_type_has_glob(enum rule_type type)
{
	return type != RULE_KERNEL_PMU && !rule_type_is_probe(type);
}
