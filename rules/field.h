/* The fields of events: their types, and the context fields that every event has. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum field_type {
	FIELD_SIGNED,
	FIELD_UNSIGNED,
	FIELD_DOUBLE,
	FIELD_STRING,
};

struct field {
	const char *name;
	enum field_type type;
};

enum context_field {
	CONTEXT_PROCNAME, /* the only string; the others are signed */
	CONTEXT_VPID,
	CONTEXT_VTID,
	CONTEXT_VUID,
	CONTEXT_VGID,
	CONTEXT_CPU_ID,
	CONTEXT_USER_COUNT,

	/* Only kernel events have these. */
	CONTEXT_PID = CONTEXT_USER_COUNT,
	CONTEXT_TID,
	CONTEXT_UID,
	CONTEXT_COUNT,
};

#define CONTEXT_PREFIX "$ctx."
#define CONTEXT_PROCNAME_SIZE 16

/* With the prefix. */
static inline const char *context_field_name(enum context_field field)
{
	static const char *const names[CONTEXT_COUNT] = {
		"$ctx.procname", "$ctx.vpid", "$ctx.vtid", "$ctx.vuid", "$ctx.vgid",
		"$ctx.cpu_id",   "$ctx.pid",  "$ctx.tid",  "$ctx.uid",
	};

	return names[field];
}

static inline enum field_type context_field_type(enum context_field field)
{
	return field == CONTEXT_PROCNAME ? FIELD_STRING : FIELD_SIGNED;
}

/* By its name with the prefix, among the first @count: CONTEXT_USER_COUNT or CONTEXT_COUNT. */
bool context_field_find(const char *name, unsigned int count, enum context_field *field);
const char *context_field_nearest(const char *name, unsigned int count);

/* Whether an event could have a field of this name: it goes into keys as it is. */
bool field_name_is_valid(const char *name);

/* What a field is called in a key: a context field goes without its prefix. */
const char *field_label(const char *name);
