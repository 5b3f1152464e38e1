/*
 * A read's exchange with the consumer: this chooses the sources that an order needs, builds the
 * Read message for them, and decodes the reply into the model's readings.
 */
#pragma once

#include "sessiond/consumer/held-fds.h"
#include "sessiond/model/sample.h"

enum read_purpose {
	READ_TO_RETIRE,
	READ_TO_CHECK, /* thresholds, which the next two check as well */
	READ_TO_CLEAR, /* replies to its client */
	READ_TO_SHOW,  /* replies to its client with a snapshot */
};

struct read_order {
	enum read_purpose purpose;
	uint64_t channel_id; /* 0 for all */
	uint64_t group_id;   /* 0 for all */
	bool omit_keys;
	bool omit_values;
	bool totals; /* only the sum over groups and CPUs is wanted */
	bool reset;
	bool forgets_series; /* with the reset */
};

bool read_order_covers(const struct read_order *order, const struct channel *channel);

struct wanted {
	uint64_t source_id;
	bool is_last;
	bool is_asked; /* of the consumer */
};

struct sum_order {
	uint64_t channel_id;
	size_t first; /* in `summed` */
	Consumer__Sum wire;
};

/* A channel that the order covers, or that has sources to retire. */
struct channel_order {
	uint64_t channel_id;
	size_t key_count; /* that the read goes over, whatever the consumer finds */
	bool is_whole;    /* every one of its sources is read, and none is summed */
};

/* Zero is empty. It borrows from the sources until it is sent. */
struct read_request {
	ARRAY(struct channel_order) channels;
	ARRAY(struct wanted) wanted; /* the sources to read whole */
	ARRAY(uint64_t) whole;       /* of those, the ones that the consumer has */
	ARRAY(uint64_t) summed;
	ARRAY(struct sum_order) sums;
	ARRAY(Consumer__SlotMap *) slot_maps; /* that the consumer lacks */
	Consumer__Read wire;
	struct arena arena;
};

typedef ARRAY(struct reading) readings_t;

/* If it @is_first and meets many new keys, the consumer may reply with only those. */
int read_request_fill(struct read_request *request, const struct read_order *order,
		      const struct session *session, bool is_first);

/* NULL if the request has nothing to do with it. */
const struct channel_order *read_request_find_channel(const struct read_request *request,
						      const struct channel *channel);

/* NULL if memory runs out. */
Consumer__Read *read_request_wire(struct read_request *request);

/* The consumer has answered, so it has the slot maps. Call this before any of them changes. */
void read_request_confirm(const struct read_request *request, const struct registry *registry);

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

/* Leaves it empty. */
void read_request_destroy(struct read_request *request);
