#include <errno.h>
#include <stdlib.h>

#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/kernel-sources/probe.h"
#include "sessiond/messages/trigger.h"
#include "sessiond/rules/rules.h"

static void remove_trigger(const struct command_call *call, struct trigger *trigger)
{
	realm_t realm = trigger->owner.realm;

	trigger_free(trigger);
	rules_changed(call->daemon, realm, call->client);
}

/* Takes @trigger. */
static int install(const struct command_call *call, struct trigger *trigger)
{
	int err = trigger_add(&call->daemon->registry, trigger, call->refusal);

	if (err) {
		trigger_free(trigger);
		return err;
	}
	rules_changed(call->daemon, trigger->owner.realm, call->client);
	err = reply_once_in_effect(call, trigger);
	if (err)
		remove_trigger(call, trigger);
	return err;
}

struct probe {
	struct daemon *daemon;
	struct client *client;
	struct trigger *trigger;
};

static void on_probed(void *context, const Consumer__Reply *reply)
{
	struct probe *probe = context;
	AUTO_ARENA arena = { 0 };
	struct refusal refusal;
	int err = probe_verdict(reply, &refusal);

	if (err)
		trigger_free(probe->trigger);
	else
		err = install(&(struct command_call){ .daemon = probe->daemon,
						      .client = probe->client,
						      .arena = &arena,
						      .refusal = &refusal },
			      probe->trigger);
	if (err)
		client_refuse(probe->client, err, &refusal);
	client_release(probe->client);
	free(probe);
}

static int start_probe(const struct command_call *call, struct trigger *trigger)
{
	struct probe *probe = malloc(sizeof(*probe));

	if (!probe) {
		trigger_free(trigger);
		return -ENOMEM;
	}
	*probe = (struct probe){ call->daemon, call->client, trigger };
	client_hold(call->client);
	probe_trigger(call->daemon, trigger, on_probed, probe);
	return 0;
}

int command_add_trigger(const struct command_call *call)
{
	struct trigger *trigger;
	int err = wire_parse_trigger(call->request->add_trigger, call->client->user, &trigger,
				     call->refusal);

	if (err)
		return err;
	return trigger_has_kernel_rule(trigger) ? start_probe(call, trigger)
						: install(call, trigger);
}

int command_remove_trigger(const struct command_call *call)
{
	const Rpc__TriggerName *request = call->request->remove_trigger;
	struct trigger *trigger;

	if (trigger_require(&call->daemon->registry, call->client->user, request->name,
			    request->has_owner ? &request->owner_uid : NULL, &trigger,
			    call->refusal))
		return REFUSED;
	remove_trigger(call, trigger);
	return client_reply(call->client, NULL);
}

int command_list_triggers(const struct command_call *call)
{
	const struct registry *registry = &call->daemon->registry;
	Rpc__Triggers list = RPC__TRIGGERS__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	const struct trigger *trigger;

	list.triggers = arena_new(call->arena, Rpc__Trigger *, trigger_count(registry));
	if (!list.triggers)
		return -ENOMEM;
	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (realm_covers(call->client->user.realm, trigger->owner.realm))
			list.triggers[list.n_triggers++] = wire_trigger(trigger);
	reply.body_case = RPC__REPLY__BODY_TRIGGERS;
	reply.triggers = &list;
	return client_reply(call->client, &reply);
}

int command_subscribe(const struct command_call *call)
{
	int err = client_subscribe(call->client, call->request->subscribe);

	return err ? err : client_reply(call->client, NULL);
}
