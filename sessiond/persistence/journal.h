/*
 * Keeps the two journals up with the model. A change takes its room first, and is refused if there
 * is none. It is written before anything that depends on it leaves the daemon, and at the latest
 * before the loop sleeps; all that one turn did to the state is one entry.
 *
 * After a write that fails even so, a journal is *behind*: it takes nothing until a rewrite works.
 */
#pragma once

#include <uv.h>

#include "sessiond/model/refusal.h"
#include "sessiond/persistence/file.h"
#include "sessiond/persistence/save-configuration.h"
#include "sessiond/persistence/save-state.h"

struct client;
struct daemon;

/* What a request may do, and so what its reply waits for. */
enum journal_need {
	NEED_NO_JOURNAL,
	NEED_STATE,
	NEED_CONFIGURATION,
	NEED_REMOVAL, /* of configuration, which has to work on a full disk */
};

struct configuration_journal {
	struct journal_file file;
	struct saved_configuration saved;
	bool has_changed;
	int behind; /* why, or 0 */
	bool is_unsynced;
	bool wants_rewrite;

	/* A worker syncs the file, or installs its rewrite. */
	uv_work_t work;
	bool is_working;
	bool is_catching_up;
	bool is_installed;
	int work_error;
	struct cds_list_head waiting; /* clients, for the next sync */
	struct cds_list_head syncing;
};

struct journal {
	bool is_open; /* never in an ephemeral daemon */
	struct configuration_journal configuration;

	struct journal_file state;
	struct saved_state saved;
	int behind;
	bool compaction_failed;
	uint64_t room_awaited; /* by a retirement; or 0 */
	uv_timer_t retry;
};

void journal_init(struct daemon *daemon);

/* After the loop has ended. */
void journal_close(struct daemon *daemon);

/* @size is an upper bound on what the change will write. */
int journal_make_room(struct daemon *daemon, enum journal_need need, uint64_t size,
		      struct refusal *refusal);

/* If not, the retirement is tried again when there may be. */
bool journal_has_room_to_retire(struct daemon *daemon, uint64_t size);

void journal_note_group(struct daemon *daemon, uint64_t id);
void journal_note_removal(struct daemon *daemon, uint64_t id);

/* 0 if the state journal now has everything. Not in the middle of a change. */
int journal_commit(struct daemon *daemon);
int journal_rewrite_state(struct daemon *daemon);

/* Commits, and calls client_proceed() once the client's request is safe, or cannot be made so. */
void journal_await(struct daemon *daemon, struct client *client);

/* For journal-configuration.c. */
void journal_fall_behind(struct daemon *daemon, const struct journal_file *file, int *behind,
			 int err);
