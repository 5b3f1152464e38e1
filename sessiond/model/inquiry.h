/* An explanation while it is being made. It keeps the first few findings, each once. */
#pragma once

#include "base/nearest.h"
#include "sessiond/model/explain.h"
#include "sessiond/model/match.h"

/* A field that events lack, or have with the wrong type. One finding stands for them all. */
struct bad_field {
	const char *name;
	const char *needed_type; /* NULL if it is missing */
	const struct site *first;
	bool is_in_others;
};

struct inquiry {
	const struct trigger *trigger;
	struct explanation *explanation;
	struct arena *arena;
	struct allowance allowance; /* of the whole request */
	struct bad_field bad_fields[EXPLANATION_MAX_FINDINGS];
	size_t bad_field_count;
	int err;
};

#define inquiry_report(inquiry, type, ...)                                                \
	do {                                                                              \
		if ((inquiry)->explanation->finding_count < EXPLANATION_MAX_FINDINGS)     \
			inquiry_add_finding(inquiry, type,                                \
					    arena_printf((inquiry)->arena, __VA_ARGS__)); \
	} while (0)

/* @message is in the arena, or NULL if that had no room. Use inquiry_report(). */
void inquiry_add_finding(struct inquiry *inquiry, enum finding_type type, char *message);

/* The end of a message that offers the nearest name, or "". */
const char *inquiry_suggest(struct inquiry *inquiry, const struct nearest *nearest);

/* Bad fields are gathered over all sites, and reported last. */
void inquiry_note_field(struct inquiry *inquiry, const struct site *site, const char *name,
			const char *needed_type);
void inquiry_report_fields(struct inquiry *inquiry);
