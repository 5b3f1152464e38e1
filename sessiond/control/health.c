/* The command that reports the daemons' health: their figures, and the use of each limit. */
#include <errno.h>

#include "base/read-file.h"
#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/model/group.h"
#include "sessiond/persistence/entry.h"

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

	read_short_file(text, sizeof(text), "/proc/%d/statm", pid);

	const char *resident = strchr(text, ' ');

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
static void count_everybody(const struct control *control, uint64_t *figures)
{
	struct account *account;

	cds_list_for_each_entry (account, &control->registry->quotas.accounts, link)
		count_use(account, figures);
	figures[FIGURE(JOURNAL_BYTES)] = control->journal->state.current.size +
					 control->journal->configuration.file.current.size;
	figures[FIGURE(SESSIOND_MEMORY)] = resident_bytes(getpid());
	if (control->consumer->connected)
		figures[FIGURE(CONSUMER_MEMORY)] = resident_bytes((pid_t)control->consumer->pid);
}

static bool is_listed(const struct account *account, enum resource resource, bool only_used)
{
	if (account == &account->quotas->total && !resource_is_held(resource))
		return false;
	return !only_used || account->used[resource] || account->refusals[resource];
}

static int add_account(Rpc__Health *health, struct arena *arena, struct account *account,
		       bool only_used)
{
	quota_age_rule_changes(account);
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		if (!is_listed(account, resource, only_used))
			continue;

		Rpc__Quota *quota = entry_add(arena, health, quotas, &rpc__quota__descriptor);

		if (!quota)
			return -ENOMEM;
		quota->name = wire_string(resource_name(resource));
		quota->unit = wire_string(resource_unit(resource));
		quota->scope = (Rpc__QuotaScope)account_scope(account);
		quota->uid = account_scope(account) == SCOPE_USER ? account->realm : 0;
		quota->used = account->used[resource];
		quota->limit = account_limit(account, resource);
		quota->refusals = account->refusals[resource];
	}
	return 0;
}

/* All of @viewer's own. For administrators also the totals, and what each other user has used. */
static int add_quotas(Rpc__Health *health, struct arena *arena, struct account *viewer)
{
	struct account *account;
	int err = add_account(health, arena, viewer, false);

	if (err || !account_is_administrators(viewer))
		return err;
	err = add_account(health, arena, &viewer->quotas->total, false);
	cds_list_for_each_entry (account, &viewer->quotas->accounts, link)
		if (!err)
			err = add_account(health, arena, account, true);
	return err;
}

int command_get_health(const struct command_call *call)
{
	const struct control *control = call->control;
	struct account *viewer = call->account;
	uint32_t absent[ARRAY_LENGTH(sizes)];
	uint64_t figures[FIGURE_COUNT] = {
		[FIGURE(START_TIME)] = control->started_at,
		[FIGURE(CONSUMER_UP)] = control->consumer->connected,
		[FIGURE(CONSUMER_RESTARTS)] = control->journal->saved.run.consumer_restarts,
		[FIGURE(SESSIOND_RESTARTS)] = control->journal->saved.run.daemon_restarts,
		[FIGURE(GAPS)] = control->journal->saved.run.gaps,
		[FIGURE(JOURNAL_UP)] = !control->journal->state.behind &&
				       !control->journal->configuration.file.behind,
	};
	Rpc__Health health = RPC__HEALTH__INIT;

	count_use(viewer, figures);
	if (account_is_administrators(viewer))
		count_everybody(control, figures);
	figures[FIGURE(DROPS)] = count_drops(control->registry, viewer->realm);
	health.absent = absent;
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
		if (!figures[sizes[i]])
			absent[health.n_absent++] = sizes[i];
	if (control->consumer->connected)
		health.consumer_release = control->consumer->release;
	health.n_figures = ARRAY_LENGTH(figures);
	health.figures = figures;

	int err = add_quotas(&health, call->arena, viewer);

	return err ? err : reply_send(call->reply, &health.base);
}
