/*
 * A generic event is a perf event that the kernel numbers alike on every machine, such as cycles or
 * page-faults. This knows them by the names that perf gives them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct generic_event {
	char name[32]; /* the same for all of an event's aliases */

	/* For struct perf_event_attr. */
	uint32_t type;
	uint64_t config;

	/* It happens only in the kernel, so counting user space alone would give a false 0. */
	bool kernel_only;
};

bool generic_event_find(const char *name, struct generic_event *event);

/* Each event from index 0, and its alias or NULL. False after the last. */
bool generic_event_at(size_t index, struct generic_event *event, const char **alias);

/* Whether @name is a raw code, as in "r1a8". */
bool raw_event_parse(const char *name, uint64_t *config);
