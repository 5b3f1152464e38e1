#include "ctl/run/survey.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/run/traced.h"
#include "ctl/trigger/increment.h"
#include "ctl/trigger/rule.h"

#define SESSION "run"
#define KEY_TEMPLATE "{event_name}"

/* Keys that are not used cost nothing, and there is no second chance to raise this. */
#define MAX_USER_KEYS 65536

/* The kernel allocates all of these, for every CPU, before the command can start. */
#define MAX_TRACED_KEYS 16384

#define USUAL_EVENTS                                                                  \
	"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions," \
	"branches,branch-misses"

struct perf_event {
	char *name;
	char *refusal; /* why it cannot be counted, or NULL */
};

struct survey {
	const struct client *client;
	const struct arguments *arguments;
	pid_t pid;
	bool asked_for_user_events;
	struct perf_event *events;
	size_t event_count;
};

/* The channels of user and perf events are named after their types. */
static const char *channel_name(enum tally_map_channel_type type)
{
	return word_text(channel_type_words, type);
}

/* @max_keys is 0 for the default. */
static int add_channel(const struct survey *survey, enum tally_map_channel_type type,
		       const char *name, uint64_t max_keys)
{
	const enum tally_map_value_type values = TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX;
	AUTO(tally_map_channel_descriptor)
	descriptor = type == TALLY_MAP_CHANNEL_TYPE_USER
			     ? tally_map_channel_descriptor_user_string_key_scalar_value_create(
				       values, TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_UID)
			     : tally_map_channel_descriptor_kernel_string_key_scalar_value_create(
				       values);

	if (tally_map_channel_descriptor_set_name(descriptor, name))
		must(NULL);
	if (max_keys)
		tally_map_channel_descriptor_set_max_key_count(descriptor, max_keys);
	return client_check(survey->client, tally_session_add_map_channel(survey->client->handle,
									  SESSION, descriptor));
}

static enum tally_error create_action(struct tally *handle, const struct tally_event_rule *rule,
				      const char *channel, struct tally_action **action)
{
	return tally_action_create_increment_map_value(handle, SESSION, rule_channel_type(rule),
						       channel, KEY_TEMPLATE, action);
}

static enum tally_error add_trigger(struct tally *handle, const struct tally_event_rule *rule,
				    const struct tally_action *action)
{
	AUTO(tally_condition) condition = NULL;
	AUTO(tally_trigger) trigger = NULL;
	enum tally_error error =
		tally_condition_create_event_rule_matches(handle, rule, &condition);

	if (!error)
		error = tally_trigger_create(handle, condition, &trigger);
	if (!error)
		error = tally_trigger_add_action(trigger, action);
	return error ? error : tally_add_trigger(handle, trigger, NULL);
}

/* For events that have fields, and so take --filter, --by and the rest. */
static int count_rule(const struct survey *survey, struct tally_event_rule *rule,
		      const char *channel)
{
	const struct client *client = survey->client;
	AUTO(tally_action) action = NULL;

	if (client_check(client, create_action(client->handle, rule, channel, &action)) ||
	    rule_parse_filter(client, survey->arguments, rule) ||
	    increment_parse(client, survey->arguments, action))
		return EXIT_FAILED;
	return client_check(client, add_trigger(client->handle, rule, action));
}

static int count_user_glob(const struct survey *survey, const char *glob)
{
	const struct client *client = survey->client;
	AUTO(tally_event_rule) rule = NULL;

	if (client_check(client, tally_event_rule_create(client->handle,
							 TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT,
							 glob, &rule)))
		return EXIT_FAILED;
	return count_rule(survey, rule, channel_name(TALLY_MAP_CHANNEL_TYPE_USER));
}

static int count_traced_use(const struct survey *survey, const struct traced_option *option,
			    const struct argument *use)
{
	const struct client *client = survey->client;
	AUTO(tally_event_rule) rule = NULL;

	if (client_check(client, traced_rule_create(client->handle, option, survey->arguments, use,
						    &rule)) ||
	    client_check(client, tally_event_rule_set_process(rule, survey->pid, true)))
		return EXIT_FAILED;
	return count_rule(survey, rule, option->name);
}

static int count_traced_option(const struct survey *survey, const struct traced_option *option)
{
	if (!arguments_find(survey->arguments, option->name))
		return EXIT_OK;

	int status =
		add_channel(survey, TALLY_MAP_CHANNEL_TYPE_KERNEL, option->name, MAX_TRACED_KEYS);

	FOR_EACH_ARGUMENT (use, survey->arguments, option->name)
		status = status ? status : count_traced_use(survey, option, use);
	return status;
}

static int count_user_events(const struct survey *survey)
{
	const enum tally_map_channel_type type = TALLY_MAP_CHANNEL_TYPE_USER;
	int status = add_channel(survey, type, channel_name(type), MAX_USER_KEYS);

	if (!status && !arguments_find(survey->arguments, "user"))
		return count_user_glob(survey, "*");
	FOR_EACH_ARGUMENT (glob, survey->arguments, "user")
		status = status ? status : count_user_glob(survey, glob->text);
	return status;
}

/* Without the event's name in front, events that share a cause share a text, and a footnote. */
static const char *cause_of_refusal(const char *message, const char *event)
{
	const char *name = strstr(message, event);
	const char *colon = strstr(message, ": ");

	return name && colon && name < colon ? colon + 2 : message;
}

static void remember(struct survey *survey, const char *name, const char *refusal)
{
	survey->events = must(
		reallocarray(survey->events, survey->event_count + 1, sizeof(*survey->events)));
	survey->events[survey->event_count++] = (struct perf_event){
		.name = must(strdup(name)),
		.refusal = refusal ? must(strdup(refusal)) : NULL,
	};
}

/* A group gets the keys that it would have had, unless even its names cannot be looked up. */
static void remember_refusal(struct survey *survey, const char *name, enum tally_error error)
{
	AUTO_FREE char *message = must(strdup(tally_errmsg(survey->client->handle, error)));
	AUTO(tally_pmu_context) context = NULL;

	if (*name != '{' || tally_pmu_context_create(survey->client->handle, &context) ||
	    tally_pmu_context_add_set(context, name)) {
		remember(survey, name, cause_of_refusal(message, name));
		return;
	}

	AUTO_FREE char *note = text_format("its group was refused: %s", message);

	for (size_t i = 0; i < tally_pmu_context_get_event_count(context); i++)
		remember(survey, tally_pmu_context_get_event_name(context, i), note);
}

static int count_perf_event(struct survey *survey, const char *name)
{
	struct tally *handle = survey->client->handle;
	AUTO(tally_event_rule) rule = NULL;
	AUTO(tally_action) action = NULL;

	for (size_t i = 0; i < survey->event_count; i++) {
		if (!survey->events[i].refusal && strcmp(survey->events[i].name, name) == 0)
			return EXIT_OK;
	}

	enum tally_error error =
		tally_event_rule_create(handle, TALLY_EVENT_RULE_TYPE_KERNEL_PMU, name, &rule);

	if (!error)
		error = create_action(handle, rule, channel_name(TALLY_MAP_CHANNEL_TYPE_KERNEL),
				      &action);
	if (!error)
		error = tally_event_rule_set_process(rule, survey->pid, true);
	if (!error)
		error = add_trigger(handle, rule, action);
	if (error && error != TALLY_ERR_UNCOUNTABLE)
		return client_check(survey->client, error);
	if (error)
		remember_refusal(survey, name, error);
	else
		remember(survey, name, NULL);
	return EXIT_OK;
}

static int count_perf_list(struct survey *survey, const char *list)
{
	for (const char *rest = list;; rest++) {
		AUTO_FREE char *name = must(strndup(rest, tally_pmu_list_span(rest)));
		int status = *name ? count_perf_event(survey, name)
				   : FAIL(EXIT_USAGE, "--pmu='%s' has an empty event name", list);

		rest += strlen(name);
		if (status || !*rest)
			return status;
	}
}

static int count_perf_events(struct survey *survey)
{
	const enum tally_map_channel_type type = TALLY_MAP_CHANNEL_TYPE_KERNEL;
	int status = add_channel(survey, type, channel_name(type), 0);

	if (!status && !arguments_find(survey->arguments, "pmu"))
		return count_perf_list(survey, USUAL_EVENTS);
	FOR_EACH_ARGUMENT (list, survey->arguments, "pmu")
		status = status ? status : count_perf_list(survey, list->text);
	return status;
}

static bool asks_for_user_events(const struct arguments *arguments)
{
	static const char *const options[] = {
		"user", "filter", "by", "amount", "histogram", "buckets", "unit", "description",
	};

	if (has_traced_option(arguments))
		return arguments_find(arguments, "user");
	for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
		if (arguments_find(arguments, options[i]))
			return true;
	}
	return false;
}

int survey_start(const struct client *client, const struct arguments *arguments, pid_t pid,
		 struct survey **out)
{
	AUTO(survey) survey = allocate(1, sizeof(*survey));
	bool has_pmu = arguments_find(arguments, "pmu");
	bool has_traced = has_traced_option(arguments);
	int status = client_check(client, tally_create_session(client->handle, SESSION, NULL));

	*survey = (struct survey){
		.client = client,
		.arguments = arguments,
		.pid = pid,
		.asked_for_user_events = asks_for_user_events(arguments),
	};
	if (!status && (survey->asked_for_user_events || (!has_pmu && !has_traced)))
		status = count_user_events(survey);
	for (const struct traced_option *option = traced_options; !status && option->name; option++)
		status = count_traced_option(survey, option);
	if (!status && (has_pmu || (!arguments_find(arguments, "user") && !has_traced)))
		status = count_perf_events(survey);
	if (!status)
		status = client_check(client, tally_start_session(client->handle, SESSION));
	if (!status)
		*out = TAKE(survey);
	return status;
}

void survey_free(struct survey *survey)
{
	for (size_t i = 0; i < survey->event_count; i++) {
		free(survey->events[i].name);
		free(survey->events[i].refusal);
	}
	free(survey->events);
	free(survey);
}

static bool has_key(const struct channel *channel, const char *text)
{
	for (size_t i = 0; i < channel->key_count; i++)
		if (strcmp(channel->keys[i].text, text) == 0)
			return true;
	return false;
}

int survey_read(const struct survey *survey, struct reading **out)
{
	const enum tally_map_channel_type type = TALLY_MAP_CHANNEL_TYPE_KERNEL;
	int status = reading_of_session(survey->client, SESSION, 0, out);

	if (!status)
		status = reading_add_triggers(survey->client, *out);

	struct channel *kernel = status ? NULL : reading_find(*out, type, channel_name(type));

	if (!kernel)
		return status;
	for (size_t i = 0; i < survey->event_count; i++) {
		const struct perf_event *event = &survey->events[i];

		if (event->refusal && !has_key(kernel, event->name))
			channel_add_uncounted(kernel, event->name, event->refusal);
	}
	for (size_t i = 0; i < kernel->key_count; i++)
		kernel->keys[i].is_nanoseconds =
			tally_glob_matches("*-clock", kernel->keys[i].text) ||
			tally_glob_matches("*-clock:*", kernel->keys[i].text);
	return EXIT_OK;
}

int survey_explain(const struct survey *survey, const struct reading *reading,
		   struct warnings **out)
{
	const enum tally_map_channel_type type = TALLY_MAP_CHANNEL_TYPE_USER;
	const struct channel *user = reading_find(reading, type, channel_name(type));

	return find_idle_rules(survey->client, survey->asked_for_user_events ? user : NULL, out);
}
