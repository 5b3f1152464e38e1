/*
 * The two journals let the next daemon start where this one left off. One has the configuration,
 * and outlives a reboot. The other has the state: keys, values, processes and groups.
 *
 * A change takes its room first, and is refused if there is none. It is written before anything
 * that depends on it leaves the daemon, and at the latest before the loop sleeps; all that one turn
 * did to the state is one entry. After a write that fails even so, a journal is *behind*: it takes
 * nothing until a rewrite works.
 */
#pragma once

#include "sessiond/consumer/held-fds.h"
#include "sessiond/persistence/background.h"
#include "sessiond/persistence/file.h"
#include "sessiond/persistence/save-configuration.h"
#include "sessiond/persistence/save-state.h"

/* What a request may do, and so what its reply waits for. */
enum journal_need {
	NEED_NO_JOURNAL,
	NEED_STATE,
	NEED_CONFIGURATION,
	NEED_REMOVAL, /* of configuration, which has to work on a full disk */
};

struct journal_waiter {
	struct cds_list_head link;

	/* @err says why the journal at @path lacks the change, or is 0. */
	void (*done)(struct journal_waiter *waiter, int err, const char *path);
};

/* The loop only writes this one to the page cache, and a worker waits for the disk. */
struct configuration_journal {
	struct journal_file file;
	struct saved_configuration saved;
	bool has_changed;
	bool is_unsynced;
	bool wants_rewrite;

	/* A worker syncs the file, or installs its rewrite. */
	uv_work_t work;
	bool is_working;
	bool is_catching_up;
	bool is_installed;
	int work_error;
	struct cds_list_head waiting; /* waiters, for the next sync */
	struct cds_list_head syncing;
};

/* A large state journal is rewritten in the background, while it goes on taking entries. */
struct compaction {
	struct background background;
	uint64_t offset; /* of the first entry that the rewrite lacks */
	bool is_running;
	bool is_overtaken; /* by a rewrite that could not wait */
};

struct journal {
	struct registry *registry;
	struct held_fds *held;
	void (*has_room)(struct journal *journal); /* for a retirement that had to wait */

	bool is_open; /* never in an ephemeral daemon */
	struct configuration_journal configuration;

	struct journal_file state;
	struct saved_state saved;
	struct compaction compaction;
	bool compaction_failed;
	uint64_t room_awaited; /* by a retirement; or 0 */
	uv_timer_t retry;
};

void journal_init(struct journal *journal, uv_loop_t *loop, struct held_fds *held,
		  void (*has_room)(struct journal *journal));

/* The first follows recovery, and the second the end of the loop. */
void journal_open(struct journal *journal);
void journal_close(struct journal *journal, bool has_failed);

/* Waits for the disk, so it is only for a daemon that does not serve. */
int journal_rewrite_configuration(struct journal *journal);

/* @size is an upper bound on what the change will write. */
int journal_make_room(struct journal *journal, enum journal_need need, uint64_t size,
		      struct refusal *refusal);

/* Without room a reset is refused, and a dead process keeps its group until there may be some. */
int journal_make_room_for_readings(struct journal *journal, struct reading *readings, size_t count,
				   bool resets, struct refusal *refusal);

void journal_note_group(struct journal *journal, uint64_t id);
void journal_note_removal(struct journal *journal, uint64_t id);

/* The consumer is told to let go of the source once the journal has said that it is gone. */
void journal_note_source_removal(struct journal *journal, struct source *source);

/* 0 if the state journal now has everything. Not in the middle of a change. */
int journal_commit(struct journal *journal);

/* Commits, and tells @waiter once what it needs is safe, or cannot be made so. */
void journal_await(struct journal *journal, enum journal_need need, struct journal_waiter *waiter);
