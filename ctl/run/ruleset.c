#include "ctl/run/ruleset.h"

#include <string.h>

#include "base/text.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/client/channel.h"
#include "ctl/trigger/trigger.h"

struct arguments *rule_section(const struct arguments *trigger)
{
	const struct argument *condition = arguments_find(trigger, "condition");

	return condition->choice == TALLY_CONDITION_TYPE_EVENT_RULE_MATCHES ? condition->section
									    : NULL;
}

enum tally_event_rule_type rule_type_of(const struct arguments *rule)
{
	return arguments_choice(rule, "type", TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT);
}

enum tally_map_channel_type channel_type_of(enum tally_event_rule_type type)
{
	return rule_part(type) & PART_KERNEL_RULES ? TALLY_MAP_CHANNEL_TYPE_KERNEL
						   : TALLY_MAP_CHANNEL_TYPE_USER;
}

const struct ruleset_channel *ruleset_find(const struct ruleset *ruleset,
					   enum tally_map_channel_type type, const char *name)
{
	array_for_each (channel, &ruleset->channels)
		if (channel->type == type && (!name || strcmp(channel->name, name) == 0))
			return channel;
	return NULL;
}

bool rule_is_of_pairs(const struct arguments *rule)
{
	enum tally_event_rule_type type = rule_type_of(rule);

	return type == TALLY_EVENT_RULE_TYPE_KERNEL_KRETPROBE ||
	       type == TALLY_EVENT_RULE_TYPE_KERNEL_URETPROBE || arguments_find(rule, "since");
}

static bool rule_is_probe(const struct arguments *rule)
{
	const char *location = arguments_text(rule, "location");

	return location && !starts_with(location, "sdt:");
}

static bool any_rule(const struct ruleset *ruleset, const struct ruleset_channel *channel,
		     bool (*test)(const struct arguments *rule))
{
	array_for_each (trigger, &ruleset->triggers) {
		const struct arguments *rule = rule_section(trigger->options);

		FOR_EACH_ARGUMENT (action, trigger->options, "action")
			if (rule && test(rule) &&
			    action->choice == TALLY_ACTION_TYPE_INCREMENT_MAP_VALUE &&
			    strcmp(arguments_text(action->section, "channel") ?: "",
				   channel->name) == 0)
				return true;
	}
	return false;
}

bool ruleset_counts_pairs(const struct ruleset *ruleset, const struct ruleset_channel *channel)
{
	return any_rule(ruleset, channel, rule_is_of_pairs);
}

bool ruleset_counts_calls(const struct ruleset *ruleset, const struct ruleset_channel *channel)
{
	return any_rule(ruleset, channel, rule_is_probe);
}

static void channel_clear(const struct ruleset_channel *channel)
{
	arguments_free(channel->options);
	free(channel->title);
}

void ruleset_free(struct ruleset *ruleset)
{
	array_for_each (channel, &ruleset->channels)
		channel_clear(channel);
	array_for_each (trigger, &ruleset->triggers)
		arguments_free(trigger->options);
	free(ruleset->channels.items);
	free(ruleset->triggers.items);
	array_destroy(&ruleset->files, config_outline_free);
	free(ruleset);
}

void ruleset_drop(struct ruleset *ruleset, enum tally_map_channel_type type)
{
	size_t kept = 0;

	array_for_each (channel, &ruleset->channels) {
		if (channel->type == type)
			channel_clear(channel);
		else
			ruleset->channels.items[kept++] = *channel;
	}
	ruleset->channels.count = kept;
	kept = 0;
	array_for_each (trigger, &ruleset->triggers) {
		const struct arguments *rule = rule_section(trigger->options);

		if (rule && channel_type_of(rule_type_of(rule)) == type)
			arguments_free(trigger->options);
		else
			ruleset->triggers.items[kept++] = *trigger;
	}
	ruleset->triggers.count = kept;
}

static void aim_rule(struct arguments *rule, const struct scope *scope)
{
	static const struct scope everything;
	AUTO_FREE char *pid = text_format("%d", scope->pid);

	/* Only a command's own descendants know of the daemon that counts it. */
	if (scope->from_exec && channel_type_of(rule_type_of(rule)) == TALLY_MAP_CHANNEL_TYPE_USER)
		scope = &everything;
	arguments_set(rule, "pid", scope->pid ? pid : NULL);
	arguments_set(rule, "from-exec", scope->from_exec ? "" : NULL);
	arguments_set(rule, "cgroup", scope->cgroup);
}

void ruleset_aim(struct ruleset *ruleset, const char *session, const struct scope *scope)
{
	array_for_each (trigger, &ruleset->triggers) {
		struct arguments *rule = rule_section(trigger->options);

		if (rule && !trigger->is_whole_machine)
			aim_rule(rule, scope);
		for (const struct argument *part = trigger->options->first; part; part = part->next)
			if (part->section && syntax_option(part->section->syntax, "session"))
				arguments_set(part->section, "session", session);
	}
}

static int check_channel(const struct ruleset_channel *channel)
{
	AUTO(tally_map_channel_descriptor) descriptor = NULL;

	return channel_parse(channel->options, channel->name, &descriptor);
}

int ruleset_print(struct ruleset *ruleset, struct client *client, const char *session, FILE *stream)
{
	AUTO_FREE const struct arguments **channels =
		allocate(ruleset->channels.count, sizeof(void *));
	AUTO_FREE struct tally_trigger **triggers =
		allocate(ruleset->triggers.count, sizeof(void *));
	int status = EXIT_OK;

	for (size_t i = 0; !status && i < ruleset->channels.count; i++) {
		channels[i] = ruleset->channels.items[i].options;
		status = check_channel(&ruleset->channels.items[i]);
	}
	/* The library makes their paths absolute, and refuses what `load` would. */
	for (size_t i = 0; !status && i < ruleset->triggers.count; i++) {
		AUTO_FREE char *name = text_format("%s-%zu", session, i + 1);

		arguments_set(ruleset->triggers.items[i].options, "name",
			      ruleset->triggers.count > 1 ? name : session);
		status = trigger_parse(client, ruleset->triggers.items[i].options, &triggers[i]);
	}
	if (!status)
		config_write_session(stream, session, channels, ruleset->channels.count,
				     (const struct tally_trigger **)triggers,
				     ruleset->triggers.count);
	for (size_t i = 0; i < ruleset->triggers.count; i++)
		tally_trigger_destroy(triggers[i]);
	return status;
}
