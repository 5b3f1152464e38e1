#include "ctl/metrics/feeder.h"

#include <string.h>

#include "ctl/cli/memory.h"

#define EVENT_NAME "{event_name}"
#define PROVIDER_NAME "{provider_name}"

static bool skip(const char **text, const char *word)
{
	bool found = strncmp(*text, word, strlen(word)) == 0;

	*text += found ? strlen(word) : 0;
	return found;
}

/* Whether the template @text gives @key for some event and provider that match these globs. */
static bool can_expand(const char *text, const char *events, const char *providers, const char *key)
{
	AUTO_FREE char *glob = allocate(strlen(text) + 1, strlen(events) + strlen(providers) + 2);
	char *end = glob;

	while (*text) {
		if (skip(&text, EVENT_NAME)) {
			end = stpcpy(end, events);
		} else if (skip(&text, PROVIDER_NAME)) {
			end = stpcpy(end, providers);
		} else {
			if (strchr("*\\", *text))
				*end++ = '\\';
			*end++ = *text;
			if (!skip(&text, "{{") && !skip(&text, "}}"))
				text++;
		}
	}
	return tally_glob_matches(glob, key);
}

static bool user_event_can_give(const char *text, const char *glob, const char *key)
{
	size_t length = strcspn(glob, ":*");
	AUTO_FREE char *providers =
		text_format("%.*s%s", (int)length, glob, glob[length] == '*' ? "*" : "");

	return can_expand(text, glob, providers, key);
}

/* Unlike a user event's name, a tracepoint's does not begin with its provider. */
static bool tracepoint_can_give(const char *text, const char *glob, const char *key)
{
	const char *colon = strchr(glob, ':');
	AUTO_FREE char *providers = must(colon ? strndup(glob, colon - glob) : strdup("*"));

	return can_expand(text, colon ? colon + 1 : glob, providers, key);
}

static bool syscall_can_give(const char *text, const char *glob, const char *key)
{
	AUTO_FREE char *compat = text_format("compat_%s", glob);

	return can_expand(text, glob, "syscall", key) || can_expand(text, compat, "syscall", key);
}

/* A probe's name is no glob. */
static bool probe_can_give(const char *text, const char *name, const char *key)
{
	return can_expand(text, strchr(name, '\\') ? "*" : name, "*", key);
}

static bool can_give(const struct tally_event_rule *rule, const char *text, const char *glob,
		     const char *key)
{
	switch (tally_event_rule_get_type(rule)) {
	case TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT:
		return user_event_can_give(text, glob, key);
	case TALLY_EVENT_RULE_TYPE_KERNEL_TRACEPOINT:
		return tracepoint_can_give(text, glob, key);
	case TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY:
	case TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_EXIT:
	case TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY_EXIT:
		return syscall_can_give(text, glob, key);
	default:
		return probe_can_give(text, glob, key);
	}
}

/* Only a key that has all that an exclusion looks at can tell that its event is excluded. */
static bool is_excluded(const struct tally_event_rule *rule, const char *text, const char *key)
{
	bool hides_provider =
		tally_event_rule_get_type(rule) == TALLY_EVENT_RULE_TYPE_KERNEL_TRACEPOINT &&
		!strstr(text, PROVIDER_NAME);

	if (!strstr(text, EVENT_NAME))
		return false;
	for (size_t i = 0; i < tally_event_rule_get_exclusion_count(rule); i++) {
		const char *glob = tally_event_rule_get_exclusion_at_index(rule, i);

		if (!(hides_provider && strchr(glob, ':')) && can_give(rule, text, glob, key))
			return true;
	}
	return false;
}

static bool has_fields(const struct tally_action *action, const char *by)
{
	AUTO_FREE char *names = NULL;

	for (size_t i = 0; i < tally_action_get_by_field_count(action); i++) {
		const char *field = tally_action_get_by_field_at_index(action, i);

		skip(&field, "$ctx.");
		text_join(&names, ",", field);
	}
	return strcmp(names ? names : "", by ? by : "") == 0;
}

bool feeds_histogram(const struct tally_trigger *trigger, const struct tally_action *action,
		     const struct bounds_query *query)
{
	const char *session = tally_session_info_get_name(query->session);

	if (tally_action_get_amount_type(action) != TALLY_AMOUNT_TYPE_HISTOGRAM ||
	    strcmp(tally_action_get_session_name(action), session) != 0 ||
	    strcmp(tally_action_get_channel_name(action), query->channel->name) != 0 ||
	    tally_action_get_channel_type(action) != query->channel->type ||
	    !has_fields(action, query->naming->by))
		return false;

	const struct tally_event_rule *rule =
		tally_condition_get_event_rule(tally_trigger_get_condition(trigger));
	const char *text = tally_action_get_key_template(action);
	const char *key = query->naming->name;

	return !is_excluded(rule, text, key) &&
	       can_give(rule, text, tally_event_rule_get_name(rule) ?: "*", key);
}
