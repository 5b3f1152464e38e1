/* Listing the kernel's events for an administrator who may not read tracefs. The consumer may. */
#include <errno.h>

#include "base/scoped.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"
#include "sessiond/control/command.h"

static int reply_with_events(struct client *client, const Consumer__Reply *answer,
			     struct refusal *refusal)
{
	AUTO_ARENA arena = { 0 };
	Rpc__Reply reply = RPC__REPLY__INIT;

	if (answer && answer->error)
		return refuse(refusal, REFUSAL_CATALOGUE, "%s", answer->message);
	if (!answer)
		return refuse(refusal, REFUSAL_SYSTEM, "the consumer is not running");
	reply.body_case = RPC__REPLY__BODY_EVENTS;
	reply.events = wire_unpack(&arena, &rpc__events__descriptor, answer->listing.data,
				   answer->listing.len);
	return reply.events ? client_reply(client, &reply) : -ENOMEM;
}

static void on_listed(void *client, const Consumer__Reply *answer)
{
	struct refusal refusal;
	int err = reply_with_events(client, answer, &refusal);

	if (err)
		client_refuse(client, err, &refusal);
	client_release(client);
}

int command_list_kernel_events(const struct command_call *call)
{
	const Rpc__ListKernelEvents *wanted = call->request->list_kernel_events;
	Consumer__ListEvents body = CONSUMER__LIST_EVENTS__INIT;
	Consumer__Request request = CONSUMER__REQUEST__INIT;

	if (call->client->user.realm != REALM_ADMINISTRATORS)
		return refuse(
			call->refusal, REFUSAL_PERMISSION,
			"only administrators can list kernel events (join the group 'tally')");
	if (!rule_type_is_listed((enum rule_type)wanted->type))
		return refuse(call->refusal, REFUSAL_UNSUPPORTED,
			      "there is no list of that type of event");
	if (strlen(wanted->glob) > LIMIT_PATTERN_LENGTH)
		return refuse(call->refusal, REFUSAL_LIMIT,
			      "the glob is over the limit of %d bytes", LIMIT_PATTERN_LENGTH);
	body.rule_type = wanted->type;
	body.glob = *wanted->glob ? wanted->glob : "*";
	request.body_case = CONSUMER__REQUEST__BODY_LIST_EVENTS;
	request.list_events = &body;
	client_hold(call->client);
	if (consumer_link_call(&call->daemon->consumer, &request, on_listed, call->client))
		on_listed(call->client, NULL);
	return 0;
}
