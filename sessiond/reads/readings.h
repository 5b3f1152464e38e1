/*
 * The second half of a read's exchange with the consumer: this decodes the reply to a request
 * (request.h) into the model's readings, and learns the keys that come ahead of them.
 */
#pragma once

#include "sessiond/reads/request.h"

/*
 * Learns from a @reply that has only keys. If that postponed any sources, fills the empty @next
 * with a request for theirs. The loop serves others between such rounds.
 */
int read_request_next_round(struct read_request *next, const struct registry *registry,
			    const Consumer__Reply *reply);

/* Before that, if it has its keys in batches: learns one. The last leaves @reply without keys. */
int read_request_learn_batch(const struct registry *registry, Consumer__Reply *reply,
			     size_t number);

/* The readings borrow from @request and @reply. */
int read_request_decode(struct read_request *request, const Consumer__Reply *reply,
			struct held_fds *held, readings_t *readings, struct refusal *refusal);

/* Whether a dead record of one of the channel's summed groups has counted again. */
bool read_request_has_woken(const struct read_request *request, const Consumer__Reply *reply,
			    const struct channel *channel);

/* Adds the groups of the sample's channel that the consumer summed, if there are any. */
int read_request_add_sum(const struct read_request *request, const Consumer__Reply *reply,
			 struct sample *sample);

/* The cells and keys that the read has to go over. */
size_t read_request_count_work(const struct read_request *request, const Consumer__Reply *reply);
