/* One kernel event that the consumer counts for one key of a kernel channel. */
#pragma once

#include <stdbool.h>
#include <urcu/compiler.h>

#include "proto/bounds.h"
#include "proto/pmu-event.h"
#include "sessiond/model/key.h"
#include "sessiond/model/source.h"

enum counter_state {
	COUNTER_UNOPENED,
	COUNTER_OPENING,
	COUNTER_OPEN,
	COUNTER_FAILED, /* until its session is started again */
};

struct counter {
	struct source source;
	enum counter_state state;
	char *failure;

	const struct pmu_event *event;
	uint32_t scope_pid;
	bool from_exec;

	/* Which action it is for, if the channel counts each rule's match; 0 if they share it. */
	uint64_t trigger_id;
	size_t action_index;

	/* Without a key, its events are drops. */
	char key_text[LIMIT_KEY_LENGTH + 1];
	struct key *key;

	cells_t last_reading;
	bool wanted;
};

static inline struct counter *counter_of(struct source *source)
{
	return caa_container_of(source, struct counter, source);
}

struct session;

/* Makes unopened counters for what its triggers now ask of @session, and ends all the others. */
int counters_update(struct session *session);

void counter_fail(struct counter *counter, const char *why);

/* Notes on the counter's key whatever makes its value less than exact. */
void counter_annotate_key(const struct counter *counter, const struct reading *reading);

void counter_free(struct counter *counter);
