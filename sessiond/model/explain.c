#include "sessiond/model/explain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"
#include "rules/filter/bind.h"
#include "rules/key-template.h"
#include "sessiond/model/counter.h"
#include "sessiond/model/inquiry.h"
#include "sessiond/model/match.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/tracer.h"

static struct session *check_session(struct inquiry *inquiry, const struct target *target)
{
	const struct trigger *trigger = inquiry->trigger;
	struct session *session = trigger_find_session(trigger, target);
	struct nearest nearest = { .wanted = target->session };

	if (session)
		return session;
	inquiry->explanation->bound = false;
	cds_list_for_each_entry (session, &trigger->registry->sessions, link) {
		if (session->owner.realm == trigger->owner.realm) {
			nearest_offer(&nearest, session->name);
		} else if (realm_covers(trigger->owner.realm, session->owner.realm) &&
			   strcmp(session->name, target->session) == 0) {
			inquiry_report(
				inquiry, FINDING_NO_SESSION,
				"session '%s' belongs to user %u, and takes only that user's "
				"triggers",
				session->name, session->owner.uid);
			return NULL;
		}
	}
	inquiry_report(inquiry, FINDING_NO_SESSION, "session '%s' does not exist%s",
		       target->session, inquiry_suggest(inquiry, &nearest));
	return NULL;
}

static struct channel *check_channel(struct inquiry *inquiry, const struct target *target)
{
	struct session *session = check_session(inquiry, target);
	struct nearest nearest = { .wanted = target->channel };

	if (!session)
		return NULL;
	if (!session->started)
		inquiry_report(inquiry, FINDING_SESSION_STOPPED, "session '%s' is stopped",
			       session->name);

	struct channel *channel = channel_find(session, target->channel_type, target->channel);

	if (channel)
		return channel;
	cds_list_for_each_entry (channel, &session->channels, link)
		if (channel->config.type == target->channel_type)
			nearest_offer(&nearest, channel->name);
	inquiry->explanation->bound = false;
	inquiry_report(inquiry, FINDING_NO_CHANNEL, "session '%s' has no %s map channel '%s'%s",
		       session->name, channel_type_name(target->channel_type), target->channel,
		       inquiry_suggest(inquiry, &nearest));
	return NULL;
}

static void check_room(struct inquiry *inquiry, const struct channel *channel,
		       const struct action *action, const char *text)
{
	const struct keys *keys = &channel->keys;

	if (!action_has_fixed_key(action)) {
		if (keys->all.count >= keys->limit)
			inquiry_report(inquiry, FINDING_MAP_FULL,
				       "the map of channel '%s' is full (%u keys), so new keys are "
				       "dropped",
				       channel->name, keys->limit);
	} else if (keys->fixed.count == keys->limit && !keys_find(keys, text)) {
		inquiry_report(
			inquiry, FINDING_MAP_FULL,
			"the map of channel '%s' is full (%u keys), so the key '%s' is dropped",
			channel->name, keys->limit, text);
	}
}

static void check_filter(struct inquiry *inquiry, const struct site *site)
{
	const struct rule *rule = &inquiry->trigger->condition.rule;
	struct filter_binding binding;

	if (!rule->filter_size)
		return;
	if (filter_bind(rule->filter, rule->filter_size, site->fields, site->field_count,
			site_context_count(site), &binding)) {
		inquiry->err = -ENOMEM;
		return;
	}
	if (binding.unknown_field)
		inquiry_note_field(inquiry, site, binding.unknown_field, NULL);
	if (binding.mistyped_field)
		inquiry_note_field(inquiry, site, binding.mistyped_field, binding.needed_type);
	free(binding.blob);
}

static void check_site(struct inquiry *inquiry, const struct site *site, unsigned int word_size)
{
	check_filter(inquiry, site);
	for_each_action (action, inquiry->trigger) {
		const struct channel *channel =
			trigger_find_channel(inquiry->trigger, &action->target);
		struct bound_action bound;

		action_bind(action, site, &bound);
		if (bound.bad_field)
			inquiry_note_field(inquiry, site, bound.bad_field,
					   bound.drop_reason == DROP_WRONG_FIELD_TYPE
						   ? bound.needed_type
						   : NULL);
		else if (bound.drops)
			inquiry_report(inquiry, FINDING_KEY_TOO_LONG,
				       "the key for event '%s' is over the limit of %d bytes",
				       site->name, LIMIT_KEY_LENGTH);
		else if (channel && !channel_bits_for(channel, word_size))
			inquiry_report(
				inquiry, FINDING_NARROW_PROCESS,
				"32-bit processes cannot count in channel '%s', whose values have "
				"64 bits",
				channel->name);
		else if (channel)
			check_room(inquiry, channel, action, bound.key);
	}
}

/* What the known programs have that a rule could mean. */
struct search {
	struct nearest nearest;
	const char *named;
	const char *matched;
	bool is_cut_short;
};

/* By the limit of the program's user, so that theirs cannot hold up an administrator for long. */
static bool has_time(struct inquiry *inquiry, const struct program *program, uint64_t matches,
		     struct search *search)
{
	struct allowance *allowance = &inquiry->allowance;

	allowance->is_spent &= allowance->account == program->account;
	allowance->account = program->account;
	search->is_cut_short |= allowance_spend(allowance, matches) != 0;
	return !allowance->is_spent;
}

static void find_nearest(struct inquiry *inquiry, struct search *search)
{
	const struct program *program;

	cds_list_for_each_entry (program, &inquiry->trigger->registry->programs, link) {
		if (!trigger_counts_program(inquiry->trigger, program))
			continue;
		for (size_t i = 0; i < program->site_count && has_time(inquiry, program, 8, search);
		     i++)
			nearest_offer(&search->nearest, program->sites[i].name);
	}
}

static void search_program(struct inquiry *inquiry, const struct program *program,
			   struct search *search)
{
	const struct rule *rule = &inquiry->trigger->condition.rule;
	size_t count = 0;
	uint64_t cost = rule_cost(rule) + inquiry->trigger->action_count;
	AUTO_POSITIONS sites = { 0 };

	if (site_index_find(program->site_index, rule->name, &sites))
		inquiry->err = -ENOMEM;
	for (size_t i = 0; i < sites.count && has_time(inquiry, program, cost, search); i++) {
		const struct site *site = &program->sites[sites.items[i]];

		if (rule_matches_site(rule, site)) {
			check_site(inquiry, site, program->word_size);
			search->matched = site->name;
			count++;
		} else if (rule_names_site(rule, site)) {
			search->named = site->name;
		}
	}
	if (count && program->process_count) {
		inquiry->explanation->site_count += count;
		inquiry->explanation->process_count += program->process_count;
	}
}

static void check_user_rule(struct inquiry *inquiry)
{
	const struct trigger *trigger = inquiry->trigger;
	struct search search = { .nearest.wanted = trigger->condition.rule.name };
	const struct program *program;

	cds_list_for_each_entry (program, &trigger->registry->programs, link)
		if (trigger_counts_program(trigger, program))
			search_program(inquiry, program, &search);
	if (search.is_cut_short) {
		inquiry_report(inquiry, FINDING_NO_PROCESS,
			       "not every event was checked within the limit 'plan-time'");
		return;
	}
	if (search.matched) {
		if (!inquiry->explanation->process_count)
			inquiry_report(inquiry, FINDING_NO_PROCESS,
				       "the processes that had a matching event, such as '%s', "
				       "have exited",
				       search.matched);
		return;
	}
	if (search.named) {
		inquiry_report(inquiry, FINDING_EXCLUDED,
			       "the exclusions or the log level rule out every event of that name, "
			       "such as "
			       "'%s'",
			       search.named);
		return;
	}
	find_nearest(inquiry, &search);
	if (search.nearest.best)
		inquiry_report(inquiry, FINDING_UNKNOWN_EVENT, "unknown event '%s'%s",
			       search.nearest.wanted, inquiry_suggest(inquiry, &search.nearest));
	else
		inquiry_report(inquiry, FINDING_NO_PROCESS,
			       "no instrumented process has attached yet");
}

static void check_traced_rule(struct inquiry *inquiry)
{
	const struct traced *traced = inquiry->trigger->traced;

	if (inquiry->trigger->tracing_failure)
		inquiry_report(inquiry, FINDING_UNCOUNTABLE, "%s",
			       inquiry->trigger->tracing_failure);
	if (traced && traced->is_left_out)
		inquiry_report(inquiry, FINDING_UNCOUNTABLE, TRACER_TOO_MANY_STEPS);
	for (size_t i = 0; traced && i < traced->site_count; i++) {
		check_site(inquiry, &traced->sites[i].site, DAEMON_WORD_SIZE);
		inquiry->explanation->site_count += traced->sites[i].point_count;
	}
}

static void check_tracer(struct inquiry *inquiry, const struct tracer *tracer)
{
	for (size_t i = 0; tracer && i < tracer->failure_count; i++) {
		const struct tracer_failure *failure = &tracer->failures[i];

		for (size_t j = 0; j < failure->trigger_count; j++)
			if (failure->triggers[j] == inquiry->trigger->id)
				inquiry_report(inquiry, FINDING_UNCOUNTABLE, "%s",
					       failure->message);
	}
}

static void check_counters(struct inquiry *inquiry, struct channel *channel,
			   const struct action *action)
{
	struct source *source;

	cds_list_for_each_entry (source, &channel->sources, link) {
		const struct counter *counter = counter_of(source);

		if (source->type != SOURCE_COUNTER ||
		    !counter_is_for(counter, &inquiry->trigger->condition.rule))
			continue;
		if (counter->failure)
			inquiry_report(inquiry, FINDING_UNCOUNTABLE, "%s", counter->failure);
		for (uint32_t slot = 0; slot < counter->spelling->count; slot++) {
			const struct counter_member *member = counter_member_at(counter, slot);

			if (member && !member->key && *member->key_text)
				check_room(inquiry, channel, action, member->key_text);
		}
	}
}

static void check_threshold(struct inquiry *inquiry)
{
	const struct condition *condition = &inquiry->trigger->condition;
	const struct channel *channel = check_channel(inquiry, &condition->target);
	struct nearest nearest = { .wanted = condition->key };

	if (!channel || keys_find(&channel->keys, condition->key))
		return;
	array_for_each (key, &channel->keys.all)
		nearest_offer(&nearest, (*key)->form.text);
	inquiry_report(inquiry, FINDING_UNKNOWN_KEY, "channel '%s' has no key '%s' yet%s",
		       channel->name, condition->key, inquiry_suggest(inquiry, &nearest));
}

static void check_action(struct inquiry *inquiry, const struct action *action)
{
	const struct trigger *trigger = inquiry->trigger;
	char key[LIMIT_KEY_LENGTH + 1];

	if (action->type == ACTION_START_SESSION || action->type == ACTION_STOP_SESSION)
		check_session(inquiry, &action->target);
	if (action->type != ACTION_INCREMENT)
		return;

	struct channel *channel = check_channel(inquiry, &action->target);

	if (!channel || trigger_has_rule(trigger, RULE_USER_TRACEPOINT))
		return;
	if (trigger_has_rule(trigger, RULE_KERNEL_PMU))
		check_counters(inquiry, channel, action);
	else if (trigger_has_traced_rule(trigger))
		check_tracer(inquiry, tracer_find(channel));
	else if (key_template_expand(action->key_template, "", key))
		check_room(inquiry, channel, action, key);
}

int explain(const struct trigger *trigger, struct arena *arena, const struct allowance *allowance,
	    struct explanation *explanation)
{
	struct inquiry inquiry = { .trigger = trigger,
				   .explanation = explanation,
				   .arena = arena,
				   .allowance = *allowance };
	const struct condition *condition = &trigger->condition;

	*explanation = (struct explanation){ .bound = true };
	if (condition->type == CONDITION_MAP_VALUE_GE)
		check_threshold(&inquiry);
	if ((condition->type == CONDITION_SESSION_STARTED ||
	     condition->type == CONDITION_SESSION_STOPPED) &&
	    *condition->target.session)
		check_session(&inquiry, &condition->target);
	for_each_action (action, trigger)
		check_action(&inquiry, action);
	if (trigger_has_rule(trigger, RULE_USER_TRACEPOINT))
		check_user_rule(&inquiry);
	check_traced_rule(&inquiry);
	inquiry_report_fields(&inquiry);
	return inquiry.err;
}
