#include <stdio.h>

#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/control/quota.h"
#include "sessiond/model/group.h"

#define FIGURE(name) RPC__HEALTH_FIGURE__HEALTH_FIGURE_##name
#define FIGURE_COUNT (FIGURE(JOURNAL_BYTES) + 1)

/* For each user. With more than this, the figure takes several requests to catch up. */
#define GROUPS_MEASURED 256

/* Those that are absent when 0. */
static const uint32_t sizes[] = { FIGURE(SESSIOND_MEMORY), FIGURE(CONSUMER_MEMORY),
				  FIGURE(JOURNAL_BYTES) };

/* 0 if it is unknown. */
static uint64_t resident_bytes(pid_t pid)
{
	char text[128];

	snprintf(text, sizeof(text), "/proc/%d/statm", pid);

	FILE *file = fopen(text, "re");
	const char *resident = file && fgets(text, sizeof(text), file) ? strchr(text, ' ') : NULL;

	if (file)
		fclose(file);
	return resident ? strtoull(resident, NULL, 10) * getpagesize() : 0;
}

static void count_use(struct account *account, uint64_t *figures)
{
	groups_measure(account, GROUPS_MEASURED);
	figures[FIGURE(PROCESSES)] += account->used[RESOURCE_PROCESSES];
	figures[FIGURE(SESSIONS)] += account->used[RESOURCE_SESSIONS];
	figures[FIGURE(CHANNELS)] +=
		account->used[RESOURCE_CHANNELS] + account->used[RESOURCE_KERNEL_CHANNELS];
	figures[FIGURE(TRIGGERS)] += account->used[RESOURCE_TRIGGERS];
	figures[FIGURE(SEGMENT_BYTES)] += account->used[RESOURCE_SHARED_MEMORY];
}

static uint64_t count_drops(const struct registry *registry, realm_t realm)
{
	const struct session *session;
	const struct channel *channel;
	uint64_t drops = 0;

	cds_list_for_each_entry (session, &registry->sessions, link)
		if (realm_covers(realm, session->owner.realm))
			cds_list_for_each_entry (channel, &session->channels, link)
				drops += channel_known_drops(channel);
	return drops;
}

/* The daemons' memory and journals follow what everybody does. */
static void count_everybody(struct daemon *daemon, uint64_t *figures)
{
	struct account *account;

	cds_list_for_each_entry (account, &daemon->registry.quotas.accounts, link)
		count_use(account, figures);
	figures[FIGURE(JOURNAL_BYTES)] = daemon->journal.state.current.size +
					 daemon->journal.configuration.file.current.size;
	figures[FIGURE(SESSIOND_MEMORY)] = resident_bytes(getpid());
	if (daemon->consumer.connected)
		figures[FIGURE(CONSUMER_MEMORY)] = resident_bytes((pid_t)daemon->consumer.pid);
}

int command_get_health(const struct command_call *call)
{
	struct daemon *daemon = call->daemon;
	struct account *viewer = call->client->peer.account;
	uint32_t absent[ARRAY_LENGTH(sizes)];
	uint64_t figures[FIGURE_COUNT] = {
		[FIGURE(START_TIME)] = daemon->started_at,
		[FIGURE(CONSUMER_UP)] = daemon->consumer.connected,
		[FIGURE(CONSUMER_RESTARTS)] = daemon->journal.saved.run.consumer_restarts,
		[FIGURE(SESSIOND_RESTARTS)] = daemon->journal.saved.run.daemon_restarts,
		[FIGURE(GAPS)] = daemon->journal.saved.run.gaps,
		[FIGURE(JOURNAL_UP)] =
			!daemon->journal.behind && !daemon->journal.configuration.behind,
	};
	Rpc__Health health = RPC__HEALTH__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;

	count_use(viewer, figures);
	if (account_is_administrators(viewer))
		count_everybody(daemon, figures);
	figures[FIGURE(DROPS)] = count_drops(&daemon->registry, viewer->realm);
	health.absent = absent;
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
		if (!figures[sizes[i]])
			absent[health.n_absent++] = sizes[i];
	if (daemon->consumer.connected)
		health.consumer_release = daemon->consumer.release;
	health.n_figures = ARRAY_LENGTH(figures);
	health.figures = figures;
	reply.body_case = RPC__REPLY__BODY_HEALTH;
	reply.health = &health;

	int err = wire_quotas(&health, call->arena, viewer);

	return err ? err : client_reply(call->client, &reply);
}
