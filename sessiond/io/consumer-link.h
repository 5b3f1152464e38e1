/*
 * The connection to the consumer. When it is lost, the link finds or starts another consumer, has
 * its owner refill that one, and repeats the calls that were under way, so that callers only see a
 * failure if that does not work either.
 */
#pragma once

#include <stdbool.h>
#include <urcu/list.h>
#include <uv.h>

#include "proto/consumer.pb-c.h"
#include "sessiond/io/connection.h"
#include "sessiond/io/consumer-process.h"

/* @reply is NULL if no consumer answered. */
typedef void consumer_callback(void *context, const Consumer__Reply *reply);

struct consumer_link {
	/* For the owner to set. */
	uv_loop_t *loop;
	const char *rundir;
	uint32_t cpu_count;
	bool ephemeral;
	bool external; /* somebody else starts and stops the consumer */
	void (*refill)(struct consumer_link *link); /* a new consumer knows of no source */
	void (*answered)(struct consumer_link *link, bool works);

	struct connection connection;
	bool connected;
	bool stopping;
	unsigned int failures; /* since one last answered a call */
	uint64_t greetings;    /* one for each consumer so far */
	uint64_t last_id;
	struct cds_list_head calls;
	struct consumer_process *process;
	uv_timer_t timer;
};

/* Has to be stopped even if this fails. */
int consumer_link_start(struct consumer_link *link);

/*
 * Fails the calls under way, and asks the consumer to exit, or hangs up on an external one. Does
 * nothing to a link that was never started.
 */
void consumer_link_stop(struct consumer_link *link);

/* For a request with no reply. If there is no consumer, the next refill makes up for it. */
void consumer_link_tell(struct consumer_link *link, Consumer__Request *request, int fd);

/* Before closing a descriptor that was told. */
void consumer_link_withdraw(struct consumer_link *link, int fd);

/* Unless it fails, @callback is called once, and later. */
int consumer_link_call(struct consumer_link *link, Consumer__Request *request,
		       consumer_callback *callback, void *context);
