#include <errno.h>

#include "base/scoped.h"
#include "proto/fd-bundle.h"
#include "sessiond/model/group.h"
#include "sessiond/model/process.h"
#include "sessiond/model/sample.h"
#include "sessiond/persistence/entry.h"
#include "sessiond/persistence/kernel-source.h"
#include "sessiond/persistence/replay.h"

struct restoration {
	struct replay *replay;
	const struct index *bundles;
	uint64_t mark; /* on the channels that have their gap */
};

static struct fd_bundle *find_bundle(const struct restoration *restoration, uint64_t id,
				     Consumer__Kind kind)
{
	struct fd_bundle *bundle =
		index_find(restoration->bundles, &(struct fd_bundle){ .id = id });
	bool needs_one =
		kind == CONSUMER__KIND__KIND_SEGMENT || kind == CONSUMER__KIND__KIND_PROCESS;

	return bundle && bundle->kind == kind && (!needs_one || bundle->fd_count == 1) ? bundle
										       : NULL;
}

static void note_gap(const struct restoration *restoration, struct channel *channel)
{
	if (channel->mark == restoration->mark)
		return;
	channel->mark = restoration->mark;
	channel->drops[DROP_DAEMON_GAP]++;
	restoration->replay->gaps++;
}

static int restore_process(const struct restoration *restoration, const Journal__Process *saved)
{
	struct replay *replay = restoration->replay;
	const Journal__Program *image =
		replay_find(replay, saved->program_id, &journal__program__descriptor);
	struct program *program;
	struct process *process;

	if (!find_bundle(restoration, saved->id, CONSUMER__KIND__KIND_PROCESS)) {
		replay->has_lost_process = true;
		return 0;
	}
	if (!image || (image->word_size != 32 && image->word_size != 64) ||
	    process_find(replay->registry, saved->pid, saved->token))
		return -EBADMSG;

	int err = program_get(replay->registry,
			      &(struct program){ .uid = image->uid,
						 .word_size = image->word_size,
						 .description = image->sites.data,
						 .description_size = image->sites.len },
			      &program);

	if (err)
		return err;
	err = process_create(program, saved->pid, saved->token, &process);
	program_put(program);
	if (err)
		return err;
	process->id = saved->id;
	process->has_one_user = saved->has_one_user;
	process_set_name(process, saved->name.data, saved->name.len);
	return 0;
}

static struct process *find_process(const struct replay *replay, uint64_t id)
{
	const Journal__Process *saved = replay_find(replay, id, &journal__process__descriptor);
	struct process *process =
		saved ? process_find(replay->registry, saved->pid, saved->token) : NULL;

	return process && process->id == id ? process : NULL;
}

static int restore_group(const struct restoration *restoration, const Journal__Group *saved)
{
	struct registry *registry = restoration->replay->registry;
	struct channel *channel = channel_find_id(registry, saved->channel_id);
	struct fd_bundle *bundle =
		find_bundle(restoration, saved->id, CONSUMER__KIND__KIND_SEGMENT);
	uint64_t last_id = registry->last_id;
	AUTO_CELLS baseline = { 0 };
	struct group *group;

	if (!channel)
		return 0;
	if (channel->config.type != CHANNEL_USER ||
	    (saved->bits && saved->bits != 32 && saved->bits != 64))
		return -EBADMSG;
	if (!bundle) {
		note_gap(restoration, channel);
		return 0;
	}

	int err = entry_restore_cells(saved->baseline, UINT32_MAX, &baseline);

	if (err)
		return err;
	registry_reuse_id(registry, saved->id);
	err = group_restore(channel, find_process(restoration->replay, saved->process_id),
			    saved->owner_id, saved->bits, &group);
	registry_end_reuse(registry, last_id);
	if (err)
		return err;
	group->segment_fd = take_fd(&bundle->fds[0]);
	group->is_handed_out = true;
	group->slots_handed_out = channel->keys.fixed.count;
	sample_set_baseline(&group->source, &baseline);
	return 0;
}

static int restore_kernel(const struct restoration *restoration, uint64_t channel_id,
			  const Journal__Kernel *saved)
{
	struct channel *channel = channel_find_id(restoration->replay->registry, channel_id);
	int err = kernel_restore_values(channel, saved);

	for (size_t i = 0; !err && i < saved->n_sources; i++) {
		const Journal__KernelSource *source = saved->sources[i];

		if (find_bundle(restoration, source->id, (Consumer__Kind)source->kind))
			err = kernel_restore_source(channel, source);
		else
			note_gap(restoration, channel);
	}
	return err;
}

static int restore(const struct restoration *restoration, const struct replayed *item)
{
	if (item->type == &journal__process__descriptor)
		return restore_process(restoration, item->message);
	if (item->type == &journal__group__descriptor)
		return restore_group(restoration, item->message);
	return restore_kernel(restoration, item->id, item->message);
}

int replay_sources(struct replay *replay, const struct index *bundles)
{
	/* In this order, so that a group finds its process. */
	static const ProtobufCMessageDescriptor *const types[] = {
		&journal__process__descriptor,
		&journal__group__descriptor,
		&journal__kernel__descriptor,
	};
	struct restoration restoration = { replay, bundles, registry_next_id(replay->registry) };
	const struct replayed *item;

	for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
		cds_list_for_each_entry (item, &replay->all, link)
			if (item->type == types[i] &&
			    replay_excuse(replay, restore(&restoration, item), NULL))
				return -ENOMEM;
	return 0;
}
