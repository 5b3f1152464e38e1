#include "sessiond/lifecycle/last-reading.h"

#include "sessiond/applications/reaper.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/process.h"
#include "sessiond/plans/planner.h"
#include "sessiond/reads/read-job.h"

/* The channels that a living process, or the kernel, would have gone on counting in. */
static void mark_written_channels(struct daemon *daemon, uint64_t mark)
{
	struct registry *registry = &daemon->registry;
	struct program *program;
	struct session *session;
	struct channel *channel;
	struct source *source;

	cds_list_for_each_entry (program, &registry->programs, link)
		if (program->process_count && !planner_refresh(daemon, program))
			for (size_t i = 0; i < program->plan.channel_count; i++)
				program->plan.channels[i]->mark = mark;
	cds_list_for_each_entry (session, &registry->sessions, link)
		cds_list_for_each_entry (channel, &session->channels, link)
			if (session->started && channel->config.type == CHANNEL_KERNEL)
				cds_list_for_each_entry (source, &channel->sources, link)
					channel->mark = source->ended ? channel->mark : mark;
}

static void cut_short(struct channel *channel, bool is_written)
{
	struct source *source;

	channel->drops[DROP_DAEMON_GAP] += is_written;
	channel_touch(channel);
	cds_list_for_each_entry (source, &channel->sources, link) {
		source->is_cut_short = !source->ended;
		source->ended = true;
	}
}

void last_reading_begin(struct daemon *daemon)
{
	struct registry *registry = &daemon->registry;
	uint64_t mark = registry_next_id(registry);
	struct session *session;
	struct channel *channel;
	bool has_gap = false;

	watch_end_the_dead(daemon);
	mark_written_channels(daemon, mark);
	generation_file_close(&daemon->generations);
	cds_list_for_each_entry (session, &registry->sessions, link) {
		cds_list_for_each_entry (channel, &session->channels, link) {
			has_gap |= channel->mark == mark;
			cut_short(channel, channel->mark == mark);
		}
	}
	daemon->journal.saved.run.gaps += has_gap;
	daemon->journal.saved.run_changed = true;
	/* What cannot be read is missed by the next daemon, which reports it. */
	cds_list_for_each_entry (session, &registry->sessions, link)
		(void)read_job_submit(daemon, session,
				      &(struct read_order){ .purpose = READ_TO_RETIRE }, NULL);
}
