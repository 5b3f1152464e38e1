#include <sys/stat.h>

#include "proto/scoped.h"
#include "sessiond/commands/command.h"
#include "sessiond/model/group.h"
#include "sessiond/model/process.h"

#define FIGURE(name) RPC__HEALTH_FIGURE__HEALTH_FIGURE_##name
#define STAT_BLOCK_SIZE 512

static uint64_t segment_bytes(const struct channel *channel)
{
	struct source *source;
	struct stat state;
	uint64_t bytes = 0;

	cds_list_for_each_entry (source, &channel->sources, link)
		if (source->type == SOURCE_SEGMENT &&
		    fstat(group_of(source)->segment_fd, &state) == 0)
			bytes += (uint64_t)state.st_blocks * STAT_BLOCK_SIZE;
	return bytes;
}

static void count_objects(const struct registry *registry, realm_t realm, uint64_t *figures)
{
	const struct session *session;
	const struct channel *channel;
	const struct trigger *trigger;
	const struct program *program;

	cds_list_for_each_entry (program, &registry->programs, link)
		if (realm_covers(realm, program->uid))
			figures[FIGURE(PROCESSES)] += program->process_count;
	cds_list_for_each_entry (trigger, &registry->triggers, link)
		figures[FIGURE(TRIGGERS)] += realm_covers(realm, trigger->owner.realm);
	cds_list_for_each_entry (session, &registry->sessions, link) {
		if (!realm_covers(realm, session->owner.realm))
			continue;
		figures[FIGURE(SESSIONS)]++;
		cds_list_for_each_entry (channel, &session->channels, link) {
			figures[FIGURE(CHANNELS)]++;
			figures[FIGURE(SEGMENT_BYTES)] += segment_bytes(channel);
		}
	}
}

int command_get_health(const struct command_call *call)
{
	const struct daemon *daemon = call->daemon;
	uint64_t figures[FIGURE(SEGMENT_BYTES) + 1] = {
		[FIGURE(START_TIME)] = daemon->started_at,
		[FIGURE(CONSUMER_UP)] = daemon->consumer.connected,
		[FIGURE(CONSUMER_RESTARTS)] = daemon->journal.saved.run.consumer_restarts,
	};
	Rpc__Health health = RPC__HEALTH__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;

	count_objects(&daemon->registry, call->client->user.realm, figures);
	health.n_figures = ARRAY_LENGTH(figures);
	health.figures = figures;
	reply.body_case = RPC__REPLY__BODY_HEALTH;
	reply.health = &health;
	return client_reply(call->client, &reply);
}
