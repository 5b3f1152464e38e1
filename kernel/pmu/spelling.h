/*
 * A spelling is perf's way of writing one event, or a group of them. This only takes text apart:
 * what the names mean on this machine is for event.h.
 *
 *     spelling = member | "{" member { "," member } "}" [ ":" modes ]
 *     member   = NAME { ":" NAME } [ ":" modes ] | PMU "/" TERM { "," TERM } "/" [ [ ":" ] modes ]
 *     modes    = "u" | "k" | "uk" | "ku"
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/fault.h"
#include "proto/fixed-limits.h"

#define PMU_GROUP_MAX 32

/* Parts of the faults about events, which read "EVENT: cause (remedy)". */
#define PMU_NO_HARDWARE \
	"this machine has no PMU, as in many VMs (enable a virtual PMU, or use task-clock)"
#define PMU_SEE_LIST "see `tallyctl list-events --kernel`"

enum pmu_mode {
	PMU_MODE_USER = 1,
	PMU_MODE_KERNEL = 2,
};

struct pmu_member {
	char name[LIMIT_PATTERN_LENGTH + 1]; /* as written, with the modes of its group */
	char pmu[LIMIT_NAME_LENGTH + 1];     /* "" unless it has slashes */
	char body[LIMIT_PATTERN_LENGTH + 1]; /* the terms, or the event's main name */
	unsigned int modes;                  /* 0 if none was given */
};

struct pmu_spelling {
	char text[LIMIT_PATTERN_LENGTH + 1];
	size_t count;
	struct pmu_member members[];
};

/* 0, -EINVAL or -ENOMEM. The result is one allocation. */
int pmu_spelling_parse(const char *bytes, size_t size, struct pmu_spelling **out,
		       struct fault *fault);

/* How many bytes come before the first comma that is outside braces and slashes. */
size_t pmu_spelling_span(const char *bytes, size_t size);

/* Whether the two are the same event, as far as their text can tell; aliases are. */
bool pmu_member_equals(const struct pmu_member *a, const struct pmu_member *b);

/* Whether they have the same events, in the same order. */
bool pmu_spelling_equals(const struct pmu_spelling *a, const struct pmu_spelling *b);
