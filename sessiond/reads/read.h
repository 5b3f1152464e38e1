/* The steps of a read job: what it asks the consumer for, and what the answer does. */
#pragma once

#include "sessiond/model/sample.h"
#include "sessiond/queue/queue.h"
#include "sessiond/reads/read-job.h"
#include "sessiond/reads/request.h"

struct wanted {
	uint64_t source_id;
	bool is_last;
	bool is_asked; /* of the consumer */
};

struct read_job {
	struct job job;
	struct read_order order;
	ARRAY(struct wanted) wanted; /* the sources to read whole */
	struct read_request request;

	/* What came of it. */
	ARRAY(struct reading) readings;
	ARRAY(struct sample) samples;
	struct arena arena;
	struct refusal refusal;
};

/*
 * Each of these two leaves in the job the request to send. The second follows a reply of only keys.
 */
int read_prepare(struct read_job *read, const struct session *session);
int read_prepare_next_round(struct read_job *read, const struct session *session,
			    const Consumer__Reply *reply);

/* Retires, replies and resets, as the order says. @reply is NULL if the consumer gave none. */
int read_conclude(struct read_job *read, const Consumer__Reply *reply);

/* Frees what the steps gathered, and not the job. */
void read_release(struct read_job *read);
