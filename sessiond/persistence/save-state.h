/* Makes the entries of the state journal, each at the cost of what has changed. */
#pragma once

#include "proto/journal.pb-c.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/process.h"
#include "sessiond/model/registry.h"

/* How much of a channel has been saved. */
struct journalled_channel {
	uint64_t next_metric_id;
	uint64_t metrics_version;
	uint64_t next_key_id;
	size_t slot_count;
	uint64_t clear_count;
	uint64_t drops[DROP_REASON_COUNT];

	size_t kernel_size;
	uint8_t kernel[]; /* its last Kernel message */
};

struct saved_state {
	/* What the model does not note by itself is for the owner to set. */
	Journal__Run run;
	bool run_changed;
	const struct process *process; /* new or changed; cannot wait for a later turn */
	ARRAY(uint64_t) groups;        /* new */
	ARRAY(uint64_t) removed;       /* processes and groups */
	size_t deferred_removals;      /* so many of those need no entry of their own */

	uint64_t last_id_at_rewrite;
	bool has_named_programs; /* for the next whole entry */
	uint64_t replayed_keys;  /* that a replay would go over, for the entries that remove any */
	uint8_t *triggers;       /* the last Triggers message */
	size_t triggers_size;
};

/* Whether there may be anything to save. */
bool state_has_changed(const struct saved_state *saved, const struct registry *registry);

/*
 * Fills @entry with the changes, or with everything if @whole, and takes them for saved. If either
 * this or the writing fails, the next entry has to be a whole one.
 */
int state_save(struct saved_state *saved, struct registry *registry, bool whole,
	       struct arena *arena, Journal__State *entry);
bool state_entry_is_empty(const Journal__State *entry);

/* Gives the running programs the IDs that a whole entry has them under. */
void state_name_programs(struct saved_state *saved, struct registry *registry);

/* For when no entry is wanted, or only a whole one. */
void state_forget_changes(struct saved_state *saved, struct registry *registry);
void state_destroy(struct saved_state *saved);
