/*
 * Limits bound what one user, all ordinary users and the administrators can make the daemon hold or
 * do. This has the resources, their defaults and the syntax of --limit; quota.h keeps the accounts.
 * docs/reference/guarantees.md has the same table.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sessiond/model/refusal.h"

/* Few enough that a process's segments, its own user's and the administrators', fit one message. */
#define LIMIT_USER_CHANNELS_PER_REALM 120

/* What each is charged for its place in a compact state journal, apart from any text. */
#define JOURNAL_BYTES_PER_KEY 64
#define JOURNAL_BYTES_PER_CELL 20
#define JOURNAL_BYTES_PER_OBJECT 64 /* a program, a process or a group */

enum resource {
	RESOURCE_CONNECTIONS,
	RESOURCE_ATTACH_CONNECTIONS,
	RESOURCE_BUFFER_MEMORY,
	RESOURCE_JOBS,
	RESOURCE_SESSIONS,
	RESOURCE_CHANNELS,
	RESOURCE_KERNEL_CHANNELS,
	RESOURCE_TRIGGERS,
	RESOURCE_TRIGGER_MEMORY,
	RESOURCE_KEYS,
	RESOURCE_PROGRAMS,
	RESOURCE_PROGRAM_MEMORY,
	RESOURCE_PROCESSES,
	RESOURCE_GROUPS,
	RESOURCE_DESCRIPTORS,
	RESOURCE_UNREAD_DESCRIPTORS,
	RESOURCE_SHARED_MEMORY,
	RESOURCE_JOURNAL,
	RESOURCE_RULE_CHANGES,

	/* These bound one piece of work. Nothing holds them, so they have no total. */
	RESOURCE_PLAN_STEPS,
	RESOURCE_PLAN_TIME,
	RESOURCE_READ_SIZE,
	RESOURCE_COUNT,
};

/* As in control.proto. */
enum limit_scope {
	SCOPE_USER,  /* each ordinary user */
	SCOPE_TOTAL, /* the ordinary users together */
	SCOPE_ADMIN, /* the administrators together, who are no part of that total */
	SCOPE_COUNT,
};

struct limits {
	uint64_t of[RESOURCE_COUNT][SCOPE_COUNT];

	/* What the process may open, less what it needs to go on answering administrators. */
	uint64_t descriptor_capacity;
};

/* The defaults for a daemon that may open @descriptors, on a machine with @memory bytes. */
void limits_init(struct limits *limits, uint64_t descriptors, uint64_t memory);

/* Gives the journal's limits, unless they were set, for a file system of @bytes; 0 for no end. */
void limits_fit_journal(struct limits *limits, uint64_t bytes);

/* Takes [SCOPE.]NAME=NUMBER[K|M|G|T]. With no scope, it sets both "user" and "admin". */
int limits_parse(struct limits *limits, const char *setting, struct refusal *refusal);

const char *resource_name(enum resource resource);
const char *resource_unit(enum resource resource);
const char *limit_scope_name(enum limit_scope scope);

static inline bool resource_is_held(enum resource resource)
{
	return resource < RESOURCE_PLAN_STEPS;
}
