/* SPDX-License-Identifier: MIT */
#ifndef TALLY_KERNEL_RULE_H
#define TALLY_KERNEL_RULE_H

#include <tally/event-rule.h>
#include <tally/probe-location.h>

/*
 * Kernel event rules, with the names, arguments and results of liblttng-ctl. They are the rules of
 * <tally/event-rule.h>, and each header's functions take the other's. A rule that is made here has
 * no handle: tally_errmsg(NULL, tally_errno(NULL)) names the cause of a failure, and its events are
 * looked up when it goes into a condition.
 */

enum tally_event_rule_status {
	TALLY_EVENT_RULE_STATUS_OK = 0,
	TALLY_EVENT_RULE_STATUS_ERROR = -1,   /* out of memory */
	TALLY_EVENT_RULE_STATUS_INVALID = -3, /* a bad argument, or a rule of another type */
	TALLY_EVENT_RULE_STATUS_UNSET = -4
};

enum tally_event_rule_kernel_syscall_emission_site {
	TALLY_EVENT_RULE_KERNEL_SYSCALL_EMISSION_SITE_UNKNOWN = -1,
	TALLY_EVENT_RULE_KERNEL_SYSCALL_EMISSION_SITE_ENTRY_EXIT = 0,
	TALLY_EVENT_RULE_KERNEL_SYSCALL_EMISSION_SITE_ENTRY = 1,
	TALLY_EVENT_RULE_KERNEL_SYSCALL_EMISSION_SITE_EXIT = 2
};

/** For every tracepoint. The caller destroys it. NULL without memory. */
TALLY_API struct tally_event_rule *tally_event_rule_kernel_tracepoint_create(void);

/** @pattern is a glob, as for tally_event_rule_create(). */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_tracepoint_set_name_pattern(struct tally_event_rule *rule,
						    const char *pattern);

/** Borrowed from @rule. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_tracepoint_get_name_pattern(const struct tally_event_rule *rule,
						    const char **pattern);

/** As tally_event_rule_set_filter(). */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_tracepoint_set_filter(struct tally_event_rule *rule, const char *filter);

/** Borrowed from @rule; UNSET if it has none. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_tracepoint_get_filter(const struct tally_event_rule *rule,
					      const char **filter);

/** For every system call. The caller destroys it. NULL on failure. */
TALLY_API struct tally_event_rule *
tally_event_rule_kernel_syscall_create(enum tally_event_rule_kernel_syscall_emission_site site);

/** UNKNOWN for a rule of another type. */
TALLY_API enum tally_event_rule_kernel_syscall_emission_site
tally_event_rule_kernel_syscall_get_emission_site(const struct tally_event_rule *rule);

/** @pattern is a glob, as for tally_event_rule_create(). */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_syscall_set_name_pattern(struct tally_event_rule *rule,
						 const char *pattern);

/** Borrowed from @rule. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_syscall_get_name_pattern(const struct tally_event_rule *rule,
						 const char **pattern);

/** As tally_event_rule_set_filter(). */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_syscall_set_filter(struct tally_event_rule *rule, const char *filter);

/** Borrowed from @rule; UNSET if it has none. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_syscall_get_filter(const struct tally_event_rule *rule,
					   const char **filter);

/** Its event is named as @location is spelled. The caller destroys it. NULL on failure. */
TALLY_API struct tally_event_rule *
tally_event_rule_kernel_kprobe_create(const struct tally_kernel_probe_location *location);

/** Borrowed from @rule. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_kprobe_get_location(const struct tally_event_rule *rule,
					    const struct tally_kernel_probe_location **location);

/** What {event_name} stands for. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_kprobe_set_event_name(struct tally_event_rule *rule, const char *name);

/** Borrowed from @rule. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_kprobe_get_event_name(const struct tally_event_rule *rule,
					      const char **name);

/** Its event is named as @location is spelled. The caller destroys it. NULL on failure. */
TALLY_API struct tally_event_rule *
tally_event_rule_kernel_uprobe_create(const struct tally_userspace_probe_location *location);

/** Borrowed from @rule. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_uprobe_get_location(const struct tally_event_rule *rule,
					    const struct tally_userspace_probe_location **location);

/** What {event_name} stands for. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_uprobe_set_event_name(struct tally_event_rule *rule, const char *name);

/** Borrowed from @rule. */
TALLY_API enum tally_event_rule_status
tally_event_rule_kernel_uprobe_get_event_name(const struct tally_event_rule *rule,
					      const char **name);

#endif
