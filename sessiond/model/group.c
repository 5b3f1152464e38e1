#include "sessiond/model/group.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/scoped.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/process.h"
#include "sessiond/model/registry.h"

DEFINE_AUTO(group, group_free)

static int create_segment(struct group *group, uint32_t cpu_count, uint32_t max_key_count)
{
	struct segment_layout layout;

	if (!segment_layout_init(&layout, cpu_count, max_key_count))
		return -EINVAL;
	group->segment_fd = memfd_create("tally-segment", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (group->segment_fd < 0 || ftruncate(group->segment_fd, (off_t)layout.size) < 0 ||
	    fcntl(group->segment_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return -errno;
	return 0;
}

/* It has no segment yet. */
static int enrol(struct channel *channel, struct process *process, struct account *account,
		 struct group **out)
{
	AUTO(group) group = malloc(sizeof(*group));

	if (!group)
		return -ENOMEM;
	*group = (struct group){ .segment_fd = -1 };
	CDS_INIT_LIST_HEAD(&group->process_link);
	int err = channel_add_source(channel, &group->source, SOURCE_SEGMENT);

	if (!err)
		err = shared_memory_charge(group, account);
	if (err)
		return err;
	if (channel->config.per_pid && process) {
		group->process_id = process->id;
		memcpy(group->owner_name, process->name, sizeof(group->owner_name));
		cds_list_add(&group->process_link, &process->groups);
	}
	*out = TAKE(group);
	return 0;
}

static int create(struct channel *channel, struct process *process, unsigned int bits,
		  struct group **out)
{
	AUTO(group) group = NULL;
	int err = enrol(channel, process, process->program->account, &group);

	if (!err)
		err = create_segment(group, channel->session->registry->cpu_count,
				     channel->keys.limit);
	if (err)
		return err;
	group->owner_id = channel->config.per_pid ? (uint32_t)process->pid : process->program->uid;
	group->bits = bits;
	*out = TAKE(group);
	return 0;
}

int group_restore(struct channel *channel, struct process *process, uint32_t owner_id,
		  unsigned int bits, struct group **out)
{
	struct account *account = process ? process->program->account : channel->receipt.account;

	if (!channel->config.per_pid)
		account = account_of_uid(&channel->session->registry->quotas, owner_id);

	int err = enrol(channel, process, account, out);

	if (err)
		return err;
	(*out)->owner_id = owner_id;
	(*out)->bits = bits;
	(*out)->source.ended = channel->config.per_pid && !process;
	if ((*out)->source.ended)
		cds_list_move(&(*out)->source.link, &channel->sources);
	return 0;
}

static struct group *find(struct channel *channel, struct process *process, unsigned int bits)
{
	struct source *source;
	struct group *group;

	if (channel->config.per_pid) {
		cds_list_for_each_entry (group, &process->groups, process_link)
			if (group->source.channel == channel)
				return group;
		return NULL;
	}
	cds_list_for_each_entry (source, &channel->sources, link) {
		group = group_of(source);
		if (group->owner_id == process->program->uid && group->bits == bits)
			return group;
	}
	return NULL;
}

int group_get(struct channel *channel, struct process *process, struct group **group, bool *created)
{
	unsigned int bits = channel_bits_for(channel, process->program->word_size);

	*group = find(channel, process, bits);
	*created = !*group;
	return *group ? 0 : create(channel, process, bits, group);
}

void group_free(struct group *group)
{
	cds_list_del(&group->process_link);
	channel_remove_source(&group->source);
	shared_memory_refund(group);
	if (group->segment_fd >= 0)
		close(group->segment_fd);
	free(group);
}
