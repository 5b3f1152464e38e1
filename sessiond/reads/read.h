/*
 * A read is the job that turns a session's sources into values. It waits in the session's queue,
 * asks the consumer for readings, merges those into a sample of each channel, and replies.
 *
 * Whatever else it is for, a read retires the sources that have ended: it takes their last values
 * into their channels, and frees them.
 */
#pragma once

#include "sessiond/queue/queue.h"
#include "sessiond/reads/request.h"

struct reader {
	struct job_queues *queues;
	struct journal *journal;

	/* For thresholds: each sample of a whole channel, and then the end of that read. */
	void (*sampled)(void *context, const struct sample *sample, bool about_to_reset);
	void (*settled)(void *context);
	void *context;

	/* Large reads go on in steps, between which the loop serves others. */
	struct cds_list_head paused;
	uv_idle_t next_turn;
};

void reader_init(struct reader *reader, struct job_queues *queues, struct journal *journal,
		 uv_loop_t *loop);

/* @reply, which may be NULL unless the purpose is to answer it, is held until the read is done. */
int reader_submit(struct reader *reader, const struct session *session,
		  const struct read_order *order, struct pending_reply *reply);

/* These only retire. What cannot be queued is retired by its session's next read. */
int reader_retire(struct reader *reader, const struct session *session,
		  struct pending_reply *reply);
void reader_retire_all(struct reader *reader);
