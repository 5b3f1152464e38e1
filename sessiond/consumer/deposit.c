#include "sessiond/consumer/deposit.h"

#include <string.h>

#include "base/log.h"
#include "base/scoped.h"
#include "sessiond/applications/reaper.h"
#include "sessiond/consumer/fd-store.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/group.h"
#include "sessiond/model/session.h"

static void put_source(struct daemon *daemon, struct stash *stash, struct source *source)
{
	const struct fd_bundle *held = custody_find(daemon, source->id);

	if (source->type == SOURCE_SEGMENT)
		stash_put(stash, &(struct fd_bundle){ .id = source->id,
						      .kind = CONSUMER__KIND__KIND_SEGMENT,
						      .fds = &group_of(source)->segment_fd,
						      .fd_count = 1 });
	else if (held)
		stash_put(stash, held);
}

static void put_everything(struct daemon *daemon, struct stash *stash)
{
	struct process *process;
	struct session *session;
	struct channel *channel;
	struct source *source;

	/* First, as in a refill: a segment without its pidfd would pass for a dead process's. */
	cds_list_for_each_entry (process, &daemon->registry.processes, link) {
		struct fd_bundle pidfd = watch_bundle(process);

		stash_put(stash, &pidfd);
	}
	cds_list_for_each_entry (session, &daemon->registry.sessions, link)
		cds_list_for_each_entry (channel, &session->channels, link)
			cds_list_for_each_entry (source, &channel->sources, link)
				put_source(daemon, stash, source);
}

bool deposit_leave(struct daemon *daemon)
{
	AUTO_CLOSE int socket = -1;
	struct stash stash;

	if (!daemon->supervisor.listens ||
	    (cds_list_empty(&daemon->registry.processes) && !daemon->registry.sources.root))
		return false;
	stash_begin(&stash);
	put_everything(daemon, &stash);

	int err = stash_end(&stash, &socket);

	if (err)
		log_warning("cannot leave all the counters with systemd, so some outlive this "
			    "restart only if the consumer does: %s",
			    strerror(-err));
	if (socket >= 0)
		supervisor_store(socket);
	return !err;
}

/* The consumer's copy is never the older one. */
static void take_if_lacking(void *context, struct fd_bundle *bundle)
{
	struct daemon *daemon = context;

	if (custody_find(daemon, bundle->id))
		return;
	custody_receive(&daemon->consumer, bundle, true);
	daemon->consumer.needs_refill = true;
}

void deposit_collect(struct daemon *daemon)
{
	AUTO_CLOSE int socket = supervisor_take_stored();
	int err = socket < 0 ? 0 : stash_read(socket, take_if_lacking, daemon);

	if (err)
		log_warning("cannot take back all the counters that systemd kept: %s",
			    strerror(-err));
}
