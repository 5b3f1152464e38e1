#include "sessiond/rules/rules.h"

#include <string.h>

#include "base/log.h"
#include "sessiond/kernel-sources/open-job.h"
#include "sessiond/kernel-sources/update.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/counter.h"
#include "sessiond/reads/read-job.h"
#include "sessiond/rules/firing.h"
#include "sessiond/rules/thresholds.h"

static int update_session(struct daemon *daemon, struct session *session, struct client *client)
{
	struct channel *channel;
	struct source *source;
	bool has_kernel_channel = false;
	bool must_retire = false;
	bool must_open = false;

	cds_list_for_each_entry (channel, &session->channels, link)
		has_kernel_channel |= channel->config.type == CHANNEL_KERNEL;
	if (!has_kernel_channel)
		return 0;

	int err = trace_job_submit(daemon, session, client) ?: counters_update(session);

	cds_list_for_each_entry (channel, &session->channels, link) {
		if (channel->config.type != CHANNEL_KERNEL)
			continue;
		cds_list_for_each_entry (source, &channel->sources, link) {
			must_retire |= source->ended;
			must_open |= source->type == SOURCE_COUNTER &&
				     counter_of(source)->state == COUNTER_UNOPENED;
		}
	}
	if (!err && must_retire)
		err = read_job_submit(daemon, session,
				      &(struct read_order){ .purpose = READ_TO_RETIRE }, client);
	return !err && must_open ? open_job_submit(daemon, session, client) : err;
}

void rules_update_counters(struct daemon *daemon, struct client *client)
{
	struct session *session;

	cds_list_for_each_entry (session, &daemon->registry.sessions, link) {
		int err = update_session(daemon, session, client);

		if (err)
			log_error("cannot update the kernel counters of session '%s': %s",
				  session->name, strerror(-err));
	}
}

void rules_changed(struct daemon *daemon, realm_t realm, struct client *client)
{
	/* It exists, since it has paid for whatever changed. */
	quota_note_rule_change(account_get(&daemon->registry.quotas, realm));
	daemon->journal.configuration.has_changed = true;
	daemon->registry.triggers_changed = true;
	if (daemon->stopping)
		return;
	generation_file_advance(&daemon->generations, realm);
	if (realm == REALM_ADMINISTRATORS)
		rules_update_counters(daemon, client);
	thresholds_update_timer(daemon);
}

void rules_resume(struct daemon *daemon)
{
	struct session *session;

	rules_update_counters(daemon, NULL);
	thresholds_update_timer(daemon);
	cds_list_for_each_entry (session, &daemon->registry.sessions, link)
		(void)read_job_submit(daemon, session,
				      &(struct read_order){ .purpose = READ_TO_RETIRE }, NULL);
}

void rules_set_started(struct daemon *daemon, struct session *session, bool started,
		       struct client *client)
{
	if (session->started == started)
		return;
	session->started = started;
	rules_changed(daemon, session->owner.realm, client);
	firing_fire_all(daemon, &(struct occurrence){
					.type = started ? CONDITION_SESSION_STARTED
							: CONDITION_SESSION_STOPPED,
					.session = session,
					.client = client,
				});
	/* What was counted since the last check would otherwise go unnoticed. */
	if (!started)
		thresholds_check_session(daemon, session);
}

void rules_destroy_session(struct daemon *daemon, struct session *session, struct client *client)
{
	realm_t realm = session->owner.realm;

	rules_set_started(daemon, session, false, client);
	session_free(session);
	rules_changed(daemon, realm, client);
}
