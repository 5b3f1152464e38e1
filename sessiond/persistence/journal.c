#include "sessiond/persistence/journal.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "sessiond/control/client.h"
#include "sessiond/persistence/journal-configuration.h"
#include "sessiond/reads/read-job.h"

#define RETRY_MS 250

static int reserve_state(struct daemon *daemon, uint64_t size);
static void retry_soon(struct daemon *daemon);

static void on_retry(uv_timer_t *timer)
{
	struct daemon *daemon = timer->data;
	struct journal *journal = &daemon->journal;
	struct session *session;

	journal->compaction_failed = false;
	if (journal->configuration.behind)
		configuration_journal_rewrite(daemon);
	if (journal->behind)
		(void)journal_rewrite_state(daemon);
	if (journal->room_awaited && !journal_commit(daemon) &&
	    !reserve_state(daemon, journal->room_awaited)) {
		journal->room_awaited = 0;
		cds_list_for_each_entry (session, &daemon->registry.sessions, link)
			(void)read_job_submit(daemon, session,
					      &(struct read_order){ .purpose = READ_TO_RETIRE },
					      NULL);
	}
	if (journal->behind || journal->configuration.behind || journal->room_awaited)
		retry_soon(daemon);
}

static void retry_soon(struct daemon *daemon)
{
	if (!uv_is_active((uv_handle_t *)&daemon->journal.retry))
		uv_timer_start(&daemon->journal.retry, on_retry, RETRY_MS, 0);
}

void journal_init(struct daemon *daemon)
{
	struct journal *journal = &daemon->journal;

	CDS_INIT_LIST_HEAD(&journal->configuration.waiting);
	CDS_INIT_LIST_HEAD(&journal->configuration.syncing);
	journal__run__init(&journal->saved.run);
	uv_timer_init(&daemon->loop, &journal->retry);
	uv_unref((uv_handle_t *)&journal->retry);
	journal->retry.data = daemon;
}

void journal_close(struct daemon *daemon)
{
	struct journal *journal = &daemon->journal;

	(void)journal_commit(daemon);
	if (journal->is_open && !daemon->failed &&
	    ((journal->configuration.behind && configuration_journal_rewrite_now(daemon)) ||
	     (journal->behind && journal_rewrite_state(daemon))))
		log_error("stopping with changes that the journal has no room for");
	journal->is_open = false;
	journal_file_close(&journal->configuration.file);
	journal_file_close(&journal->state);
	configuration_forget(&journal->configuration.saved);
	state_destroy(&journal->saved);
}

void journal_fall_behind(struct daemon *daemon, const struct journal_file *file, int *behind,
			 int err)
{
	if (!*behind)
		log_error("cannot write %s: %s; changes are refused until that works again",
			  file->path, strerror(-err));
	*behind = err;
	retry_soon(daemon);
}

static void fall_behind(struct daemon *daemon, int err)
{
	journal_fall_behind(daemon, &daemon->journal.state, &daemon->journal.behind, err);
}

/* Nothing here is synced: the state only has to outlive the daemon, not the machine. */
int journal_rewrite_state(struct daemon *daemon)
{
	struct journal *journal = &daemon->journal;
	AUTO_ARENA arena = { 0 };
	Journal__State entry;
	bool is_installed;
	int err = state_save(&journal->saved, &daemon->registry, true, &arena, &entry);

	if (err)
		fall_behind(daemon, err);
	else
		err = journal_file_begin_rewrite(&journal->state, &entry.base);
	if (!err) {
		err = journal_file_install(&journal->state, false, &is_installed);
		journal_file_end_rewrite(&journal->state, is_installed);
	}
	if (err) {
		/* The old file does not know the programs by their new IDs. */
		journal->saved.last_id_at_rewrite = daemon->registry.last_id;
		return err;
	}
	if (journal->behind)
		log_notice("%s is up to date again", journal->state.path);
	journal->behind = 0;
	return 0;
}

/* For a journal that has all the changes so far. Compacts it if that is due, or may help. */
static int reserve_state(struct daemon *daemon, uint64_t size)
{
	struct journal *journal = &daemon->journal;
	int err = journal_file_reserve(&journal->state, size, false);

	if (journal->compaction_failed || !journal_file_is_bloated(&journal->state, err))
		return err;
	if (journal_rewrite_state(daemon)) {
		journal->compaction_failed = true;
		retry_soon(daemon);
	}
	return journal_file_reserve(&journal->state, size, false);
}

static void write_state(struct daemon *daemon)
{
	struct journal *journal = &daemon->journal;
	AUTO_ARENA arena = { 0 };
	Journal__State entry;
	int err = state_save(&journal->saved, &daemon->registry, false, &arena, &entry);

	if (!err && state_entry_is_empty(&entry))
		return;
	if (!err)
		err = journal_file_append(&journal->state, &entry.base);
	if (err)
		fall_behind(daemon, err);
	else
		(void)reserve_state(daemon, 0);
}

int journal_commit(struct daemon *daemon)
{
	struct journal *journal = &daemon->journal;

	/* First, since the state refers to it. */
	if (journal->is_open)
		configuration_journal_commit(daemon);
	if (!journal->is_open || journal->behind)
		state_forget_changes(&journal->saved, &daemon->registry);
	else if (state_has_changed(&journal->saved, &daemon->registry))
		write_state(daemon);
	consumer_link_uncork(&daemon->consumer);
	custody_release_pending(daemon, !journal->behind);
	return journal->behind;
}

void journal_note_group(struct daemon *daemon, uint64_t id)
{
	if (daemon->journal.is_open && !array_append(&daemon->journal.saved.groups, id))
		fall_behind(daemon, -ENOMEM);
}

void journal_note_removal(struct daemon *daemon, uint64_t id)
{
	if (daemon->journal.is_open && !array_append(&daemon->journal.saved.removed, id))
		fall_behind(daemon, -ENOMEM);
}

static int refuse_for(const struct journal_file *file, int err, struct refusal *refusal)
{
	return refuse(refusal, REFUSAL_SYSTEM,
		      "nothing was changed, because the journal %.1500s cannot be written: %s%s",
		      file->path, strerror(-err),
		      err == -ENOSPC || err == -EDQUOT ? "; free some space there and try again"
						       : "");
}

static int make_configuration_room(struct daemon *daemon, uint64_t size, bool is_removal,
				   struct refusal *refusal)
{
	struct configuration_journal *journal = &daemon->journal.configuration;
	int err = journal->behind;

	if (!err)
		err = journal_file_reserve(&journal->file, size, is_removal);
	if (!err)
		return 0;
	if (journal_file_is_bloated(&journal->file, true))
		configuration_journal_rewrite(daemon);
	return refuse_for(&journal->file, err, refusal);
}

int journal_make_room(struct daemon *daemon, enum journal_need need, uint64_t size,
		      struct refusal *refusal)
{
	struct journal *journal = &daemon->journal;

	if (!journal->is_open || need == NEED_NO_JOURNAL)
		return 0;
	if (need != NEED_STATE &&
	    make_configuration_room(daemon, size, need == NEED_REMOVAL, refusal))
		return REFUSED;
	if (need == NEED_REMOVAL)
		return 0;

	int err = journal_commit(daemon) ? journal_rewrite_state(daemon) : 0;

	if (!err)
		err = reserve_state(daemon, need == NEED_STATE ? size : 0);
	return err ? refuse_for(&journal->state, err, refusal) : 0;
}

/* This may be in the middle of a change, so it neither commits nor compacts. */
bool journal_has_room_to_retire(struct daemon *daemon, uint64_t size)
{
	struct journal *journal = &daemon->journal;
	int err = journal->behind;

	if (!journal->is_open)
		return true;
	if (!err)
		err = journal_file_reserve(&journal->state, size, false);
	if (!err)
		return true;
	if (!journal->room_awaited)
		log_warning("the groups of dead processes stay until %s can be written: %s",
			    journal->state.path, strerror(-err));
	journal->room_awaited = size;
	retry_soon(daemon);
	return false;
}

void journal_await(struct daemon *daemon, struct client *client)
{
	struct journal *journal = &daemon->journal;
	enum journal_need need = client->journal_need;
	bool configures = need == NEED_CONFIGURATION || need == NEED_REMOVAL;

	client->journal_need = NEED_NO_JOURNAL;
	journal->configuration.has_changed |= configures;

	int err = journal_commit(daemon);

	if (journal->is_open && configures)
		configuration_journal_await(daemon, client);
	else
		client_proceed(client, need == NEED_STATE ? err : 0, journal->state.path);
}
