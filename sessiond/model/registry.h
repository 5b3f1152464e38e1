/*
 * The registry lists and indexes every object of the model, and gives out their IDs. Each object
 * adds and removes itself.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <urcu/list.h>

#include "base/clock.h"
#include "base/index.h"
#include "sessiond/model/quota.h"
#include "sessiond/model/user.h"

#define DAEMON_WORD_SIZE ((unsigned int)sizeof(long) * CHAR_BIT)

struct group;
struct source;

struct registry {
	uint32_t cpu_count;
	uint64_t consumer_features; /* of the latest to answer */
	uint64_t last_id;
	bool reuses_id;
	struct quotas quotas;
	bool stopping; /* the daemon is, so no new work begins */

	/* Oldest first. */
	struct cds_list_head sessions;
	struct cds_list_head triggers;
	struct cds_list_head programs;
	struct cds_list_head processes;

	/* For the journal. */
	struct cds_list_head changed_channels;
	bool triggers_changed; /* in what they have counted or seen */

	uint64_t user_scopes;      /* a digest of the user rules that have a scope; 0 for none */
	struct task_log *task_log; /* while there are any, if the kernel keeps one; or NULL */
	uint64_t unlogged_until;   /* a trigger with no higher ID may be older than that log */

	/* For kernel-sources/. */
	unsigned int tracing_job_count;
	bool has_subjects;   /* the consumer may be watching some */
	uint64_t sighted_at; /* of the latest sightings */

	struct index sources;
	struct index session_index;
	struct index program_index;
	struct index process_index;

	/* Optional. A group still has its segment. */
	void (*source_removed)(struct registry *registry, struct source *source);

	/* Optional. It has ended although its processes live. */
	void (*group_replaced)(struct registry *registry, struct group *group);

	/* Optional. It is the last moment to add to the drops that a read will show. */
	void (*collect_missed)(struct registry *registry);

	/* Optional. A channel has moved its `read_at` forward, to @at. */
	void (*read_wanted)(struct registry *registry, uint64_t at);
};

/* For an object of any kind. It never repeats, even in a later daemon. */
uint64_t registry_next_id(struct registry *registry);

/* For the journal: the next object to be made gets @id again. */
static inline void registry_reuse_id(struct registry *registry, uint64_t id)
{
	registry->last_id = id - 1;
	registry->reuses_id = true;
}

/* Whether or not one was made. @last_id is the registry's from before. */
static inline void registry_end_reuse(struct registry *registry, uint64_t last_id)
{
	registry->last_id = last_id;
	registry->reuses_id = false;
}

struct source *registry_find_source(const struct registry *registry, uint64_t id);
