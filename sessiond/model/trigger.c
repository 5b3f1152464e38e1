#include "sessiond/model/trigger.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "rules/key-template.h"
#include "sessiond/model/process.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/scope.h"

struct trigger *trigger_find(const struct registry *registry, realm_t realm, const char *name)
{
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (trigger->owner.realm == realm && strcmp(trigger->name, name) == 0)
			return trigger;
	return NULL;
}

/* One past the highest that is in use, which takes one pass however many there are. */
static const char *invent_name(const struct registry *registry, struct trigger *new)
{
	static const char prefix[] = "trigger";
	unsigned long long next = 0;
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		if (trigger->owner.realm != new->owner.realm || !starts_with(trigger->name, prefix))
			continue;
		unsigned long long number = strtoull(trigger->name + strlen(prefix), NULL, 10);

		if (number >= next && number < UINT64_MAX / 2)
			next = number + 1;
	}
	return arena_printf(&new->arena, "%s%llu", prefix, next);
}

/* By the ID, so that a new trigger of the same name counts its matches from 0. */
static int name_hidden_channel(struct trigger *trigger)
{
	if (!trigger->late_action_count)
		return 0;

	const char *name = arena_printf(&trigger->arena, "%" PRIu64, trigger->id);

	trigger->actions[trigger->action_count - 1].target.channel = name ?: "";
	return name ? 0 : -ENOMEM;
}

int trigger_add(struct registry *registry, struct trigger *trigger, struct refusal *refusal)
{
	struct account *account = account_get(&registry->quotas, trigger->owner.realm);

	if (!*trigger->name)
		trigger->name = invent_name(registry, trigger);
	if (!trigger->name)
		return -ENOMEM;
	if (trigger_find(registry, trigger->owner.realm, trigger->name))
		return refuse(refusal, REFUSAL_EXISTS, "there already is a trigger named '%s'",
			      trigger->name);

	int err = scope_resolve(trigger, !registry->quotas.waived, refusal)
			  ?: quota_charge(&trigger->receipt, account, RESOURCE_TRIGGERS, 1);

	if (!err)
		err = quota_charge(&trigger->memory_receipt, account, RESOURCE_TRIGGER_MEMORY,
				   sizeof(*trigger) + arena_size(&trigger->arena));
	if (err)
		return err;
	if (trigger->condition.rule.scope_pid)
		trigger->scope_started_at = process_start_time(trigger->condition.rule.scope_pid);
	trigger->id = registry_next_id(registry);
	if (name_hidden_channel(trigger))
		return -ENOMEM;
	trigger->registry = registry;
	cds_list_add_tail(&trigger->link, &registry->triggers);
	return 0;
}

void trigger_free(struct trigger *trigger)
{
	if (trigger->registry)
		cds_list_del(&trigger->link);
	quota_refund(&trigger->receipt);
	quota_refund(&trigger->memory_receipt);
	arena_release(&trigger->arena);
	free(trigger->provenance.origin);
	free(trigger->tracing_failure);
	arena_release(&trigger->traced_arena);
	following_release(&trigger->following);
	free(trigger);
}

size_t trigger_count(const struct registry *registry)
{
	const struct trigger *trigger;
	size_t count = 0;

	cds_list_for_each_entry (trigger, &registry->triggers, link)
		count++;
	return count;
}

int trigger_require(const struct registry *registry, struct user user, const char *name,
		    const uid_t *owner_uid, struct trigger **out, struct refusal *refusal)
{
	struct trigger *trigger;

	*out = owner_uid ? NULL : trigger_find(registry, user.realm, name);
	if (*out)
		return 0;
	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		if (!realm_covers(user.realm, trigger->owner.realm) ||
		    (owner_uid && trigger->owner.uid != *owner_uid) ||
		    strcmp(trigger->name, name) != 0)
			continue;
		if (*out)
			return refuse(
				refusal, REFUSAL_INVALID,
				"users %u and %u each have a trigger named '%s'; name its owner",
				(*out)->owner.uid, trigger->owner.uid, name);
		*out = trigger;
	}
	return *out ? 0
		    : refuse(refusal, REFUSAL_NO_TRIGGER, "there is no trigger named '%.300s'",
			     name);
}

struct session *trigger_find_session(const struct trigger *trigger, const struct target *target)
{
	return session_find(trigger->registry, trigger->owner.realm, target->session);
}

struct channel *trigger_find_channel(const struct trigger *trigger, const struct target *target)
{
	struct session *session = trigger_find_session(trigger, target);

	return session ? channel_find(session, target->channel_type, target->channel) : NULL;
}

struct channel *trigger_find_started_channel(const struct trigger *trigger,
					     const struct target *target)
{
	struct channel *channel = trigger_find_channel(trigger, target);

	return channel && channel->session->started ? channel : NULL;
}

bool trigger_has_rule(const struct trigger *trigger, enum rule_type type)
{
	return trigger->condition.type == CONDITION_EVENT_RULE_MATCHES &&
	       trigger->condition.rule.type == type;
}

bool trigger_has_kernel_rule(const struct trigger *trigger)
{
	return trigger->condition.type == CONDITION_EVENT_RULE_MATCHES &&
	       rule_type_has(trigger->condition.rule.type, RULE_IS_KERNEL);
}

bool trigger_has_traced_rule(const struct trigger *trigger)
{
	return trigger_has_kernel_rule(trigger) &&
	       rule_type_is_traced(trigger->condition.rule.type);
}

bool action_spell_plain_key(const struct action *action, char key[LIMIT_KEY_LENGTH + 1])
{
	struct key_template_error error;

	return key_template_check(action->key_template, false, &error) &&
	       key_template_expand(action->key_template, "", key);
}

uint64_t action_runs_in(const struct action *action, uint64_t firings)
{
	switch (action->rate_policy) {
	case RATE_EVERY_N:
		return firings / action->rate;
	case RATE_ONCE_AFTER_N:
		return firings >= action->rate;
	default:
		return firings;
	}
}

uint64_t action_firing_of(const struct action *action, uint64_t run)
{
	return action->rate_policy == RATE_ALWAYS ? run : run * action->rate;
}
