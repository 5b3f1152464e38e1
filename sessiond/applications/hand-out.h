/* The last step before an application gets its plan: making sure that a restart knows of it. */
#pragma once

#include "proto/attach.pb-c.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/process.h"

/*
 * 0 if @reply may go. -EINPROGRESS while a segment is still waiting for room in the consumer's
 * socket, and -ENOSPC if the reply has a group or a slot that the journal could not take.
 */
int hand_out(struct daemon *daemon, const struct process *process, const Attach__Reply *reply);

struct hand_out_waiter {
	struct cds_list_head link;
	void (*resume)(struct hand_out_waiter *waiter);
};

/* After -EINPROGRESS. It is resumed once the socket has taken everything, or the daemon stops. */
void hand_out_wait(struct daemon *daemon, struct hand_out_waiter *waiter);
void hand_out_resume_all(struct daemon *daemon);
