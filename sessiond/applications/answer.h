/* The reply to an attach: a process's plan, its segments, and those that it should let go of. */
#pragma once

#include "base/arena.h"
#include "proto/attach.pb-c.h"
#include "proto/frame.h"
#include "sessiond/model/process.h"
#include "sessiond/sockets/listener.h"

struct answer {
	Attach__Reply reply;
	struct frame_fds fds;
	struct arena arena;
};

/* Makes the groups that @process lacks. Its plan has to be current. */
int answer_fill(struct answer *answer, struct peer *peer, const Attach__Request *request,
		struct process *process);
