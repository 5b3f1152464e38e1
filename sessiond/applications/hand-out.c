#include "sessiond/applications/hand-out.h"

#include <errno.h>

#include "sessiond/model/group.h"

static struct group *group_at(struct daemon *daemon, const Attach__Reply *reply, size_t position)
{
	return group_of(
		registry_find_source(&daemon->registry, reply->segments[position]->group_id));
}

static bool has_new_slots(const struct group *group)
{
	return group->slots_handed_out < group->source.channel->keys.fixed.count;
}

int hand_out(struct daemon *daemon, const struct process *process, const Attach__Reply *reply)
{
	struct group *fresh[FRAME_MAX_FDS];
	size_t fresh_count = 0;
	bool is_news = false;

	if (!daemon->journal.is_open)
		return 0;
	for (size_t i = 0; i < reply->n_segments; i++) {
		struct group *group = group_at(daemon, reply, i);

		if (!group->is_handed_out)
			fresh[fresh_count++] = group;
		if (has_new_slots(group))
			channel_touch(group->source.channel);
		is_news |= !group->is_handed_out || has_new_slots(group);
	}
	/*
	 * What is in its socket is as good as held: it reads that even after this daemon's death.
	 */
	if (fresh_count && consumer_link_has_backlog(&daemon->consumer))
		return -EINPROGRESS;
	for (size_t i = 0; i < fresh_count; i++) {
		fresh[i]->is_handed_out = true;
		journal_note_group(daemon, fresh[i]->source.id);
	}
	daemon->journal.saved.process = process;
	if (journal_commit(daemon) && is_news) {
		for (size_t i = 0; i < fresh_count; i++)
			fresh[i]->is_handed_out = false;
		return -ENOSPC;
	}
	for (size_t i = 0; i < reply->n_segments; i++) {
		struct group *group = group_at(daemon, reply, i);

		group->slots_handed_out = group->source.channel->keys.fixed.count;
	}
	return 0;
}

void hand_out_wait(struct daemon *daemon, struct hand_out_waiter *waiter)
{
	cds_list_add_tail(&waiter->link, &daemon->waiting_applicants);
}

void hand_out_resume_all(struct daemon *daemon)
{
	while (!cds_list_empty(&daemon->waiting_applicants) &&
	       (daemon->stopping || !consumer_link_has_backlog(&daemon->consumer))) {
		struct hand_out_waiter *waiter = cds_list_first_entry(&daemon->waiting_applicants,
								      struct hand_out_waiter, link);

		cds_list_del(&waiter->link);
		waiter->resume(waiter);
	}
}
