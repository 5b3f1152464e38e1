#include "sessiond/persistence/journal-configuration.h"

#include <urcu/compiler.h>

#include "base/log.h"
#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"

static void fall_behind(struct daemon *daemon, int err)
{
	struct configuration_journal *journal = &daemon->journal.configuration;

	journal_fall_behind(daemon, &journal->file, &journal->behind, err);
}

static int begin_rewrite(struct daemon *daemon)
{
	struct configuration_journal *journal = &daemon->journal.configuration;
	Journal__Configuration entry;
	AUTO_ARENA arena = { 0 };
	int err = configuration_save(&journal->saved, &daemon->registry, true, &arena, &entry);

	if (err)
		fall_behind(daemon, err);
	return err ? err : journal_file_begin_rewrite(&journal->file, &entry.base);
}

static void wait_for_disk(uv_work_t *work)
{
	struct configuration_journal *journal =
		caa_container_of(work, struct configuration_journal, work);

	journal->work_error =
		work->data ? journal_file_install(&journal->file, true, &journal->is_installed)
			   : journal_file_sync(&journal->file);
}

static void answer(struct configuration_journal *journal, struct cds_list_head *clients)
{
	struct client *client;
	struct client *next;

	cds_list_for_each_entry_safe (client, next, clients, journal_link) {
		cds_list_del(&client->journal_link);
		client_proceed(client, journal->behind, journal->file.path);
	}
}

static void on_disk_done(uv_work_t *work, int status)
{
	struct daemon *daemon = caa_container_of(work, struct daemon, journal.configuration.work);
	struct configuration_journal *journal = &daemon->journal.configuration;

	(void)status;
	journal->is_working = false;
	if (work->data)
		journal_file_end_rewrite(&journal->file, journal->is_installed);
	if (journal->work_error) {
		fall_behind(daemon, journal->work_error);
	} else if (journal->is_catching_up) {
		log_notice("%s is up to date again", journal->file.path);
		journal->behind = 0;
	}
	answer(journal, &journal->syncing);
	configuration_journal_commit(daemon);
}

/* One sync serves every change that came before it. */
static void start_work(struct daemon *daemon)
{
	struct configuration_journal *journal = &daemon->journal.configuration;
	bool rewrites = journal->wants_rewrite;

	if (journal->is_working)
		return;
	rewrites |= journal->is_unsynced && journal_file_is_bloated(&journal->file, false);
	rewrites = rewrites && !begin_rewrite(daemon);
	journal->wants_rewrite = false;
	if (!rewrites && (journal->behind || !journal->is_unsynced)) {
		answer(journal, &journal->waiting);
		return;
	}
	cds_list_splice(&journal->waiting, &journal->syncing);
	CDS_INIT_LIST_HEAD(&journal->waiting);
	journal->is_working = true;
	journal->is_unsynced = false;
	journal->is_catching_up = journal->behind;
	journal->work.data = rewrites ? journal : NULL;
	uv_queue_work(&daemon->loop, &journal->work, wait_for_disk, on_disk_done);
}

static void write_changes(struct daemon *daemon)
{
	struct configuration_journal *journal = &daemon->journal.configuration;
	Journal__Configuration entry;
	AUTO_ARENA arena = { 0 };
	int err = configuration_save(&journal->saved, &daemon->registry, false, &arena, &entry);

	journal->has_changed = false;
	if (!err && (entry.n_objects || entry.n_removed)) {
		daemon->journal.saved.run.configuration_digest =
			configuration_digest(&journal->saved);
		daemon->journal.saved.run_changed = true;
		journal->is_unsynced = true;
		err = journal_file_append(&journal->file, &entry.base);
	}
	if (err)
		fall_behind(daemon, err);
}

void configuration_journal_commit(struct daemon *daemon)
{
	struct configuration_journal *journal = &daemon->journal.configuration;

	if (journal->has_changed && !journal->behind)
		write_changes(daemon);
	start_work(daemon);
}

void configuration_journal_rewrite(struct daemon *daemon)
{
	daemon->journal.configuration.wants_rewrite = true;
	configuration_journal_commit(daemon);
}

int configuration_journal_rewrite_now(struct daemon *daemon)
{
	struct journal_file *file = &daemon->journal.configuration.file;
	bool is_installed;
	int err = begin_rewrite(daemon);

	if (err)
		return err;
	err = journal_file_install(file, true, &is_installed);
	journal_file_end_rewrite(file, is_installed);
	return err;
}

void configuration_journal_await(struct daemon *daemon, struct client *client)
{
	struct configuration_journal *journal = &daemon->journal.configuration;

	cds_list_add_tail(&client->journal_link, journal->is_working && !journal->is_unsynced
							 ? &journal->syncing
							 : &journal->waiting);
	start_work(daemon);
}
