#include "ctl/complete/offer.h"

#include <stdio.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/client/client.h"
#include "ctl/client/names.h"
#include "ctl/run/traced.h"
#include "ctl/trigger/rule.h"

/* A daemon that does not answer must not freeze the prompt. */
#define PATIENCE_MS 2000

void offer_text(const struct offer *offer, const char *candidate)
{
	size_t length = strlen(offer->typed);
	size_t kept = strlen(offer->replaced);

	if (strncmp(candidate, offer->typed, length) != 0)
		return;

	AUTO_FREE char *rest = line_continuation(offer->line, candidate + length);

	if (kept && offer->line->open_escape)
		kept--;
	if (rest)
		printf("word %.*s%s\n", (int)kept, offer->replaced, rest);
}

/* An option's text, from the innermost part of the command line that has it. */
static const char *nearest_text(const struct arguments *level, const char *name)
{
	while (level && !arguments_find(level, name))
		level = level->outer;
	return level ? arguments_text(level, name) : NULL;
}

/* Takes @names over. */
static void offer_each(const struct offer *offer, struct names *names)
{
	for (size_t i = 0; i < names->count; i++)
		offer_text(offer, names->list[i]);
	names_free(names);
}

static void offer_channels(const struct offer *offer, struct client *client, const char *named)
{
	AUTO(tally_session_info) session = NULL;

	if (!client_session_info(client, named, &session))
		offer_each(offer, names_of_channels(session));
}

/* NULL with --via, because pressing Tab must not run its command. */
static struct client *connect_for(const struct arguments *innermost)
{
	AUTO(client) client = NULL;

	if (nearest_text(innermost, "via") ||
	    client_open(nearest_text(innermost, "from"), NULL, &client) ||
	    tally_set_timeout(client->handle, PATIENCE_MS) || client_connect(client))
		return NULL;
	return TAKE(client);
}

void offer_names(const struct offer *offer, const char *placeholder,
		 const struct arguments *innermost)
{
	bool sessions = strstr(placeholder, "SESSION");
	bool channels = strstr(placeholder, "CHANNEL");
	bool triggers = strstr(placeholder, "TRIGGER");
	AUTO(client) client = sessions || channels || triggers ? connect_for(innermost) : NULL;

	if (client && sessions)
		offer_each(offer, names_of_sessions(client->handle));
	if (client && channels)
		offer_channels(offer, client, nearest_text(innermost, "session"));
	if (client && triggers)
		offer_each(offer, names_of_triggers(client->handle));
	if (strstr(placeholder, "FILE") || strstr(placeholder, "PATH") ||
	    strstr(placeholder, "LOCATION"))
		puts("files");
}

/* That of user events if it takes none of the kernel's. */
static enum tally_event_rule_type type_taken_by(const struct option_spec *option,
						const struct arguments *innermost)
{
	const struct traced_option *traced = traced_option_find(option->name);
	bool is_name =
		strcmp(option->name, "name") == 0 || strcmp(option->name, "exclude-name") == 0;

	if (traced)
		return traced->type;
	if (strcmp(option->name, "pmu") == 0)
		return TALLY_EVENT_RULE_TYPE_KERNEL_PMU;
	if (!is_name || innermost->syntax != &rule_syntax)
		return TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT;

	enum tally_event_rule_type type =
		arguments_choice(innermost, "type", TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT);

	return type == TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY_EXIT
		       ? TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY
		       : type;
}

void offer_kernel_events(const struct offer *offer, const struct option_spec *option,
			 const struct arguments *innermost)
{
	enum tally_event_rule_type type = type_taken_by(option, innermost);
	AUTO_FREE char *glob = text_format("%s*", offer->typed);
	AUTO(tally_event_info_set) events = NULL;
	AUTO(client) client = NULL;

	if (type == TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT || nearest_text(innermost, "via") ||
	    client_open(NULL, NULL, &client) ||
	    tally_list_kernel_events(client->handle, type, glob, &events))
		return;

	bool has_provider =
		type == TALLY_EVENT_RULE_TYPE_KERNEL_TRACEPOINT && strchr(offer->typed, ':');

	for (size_t i = 0; i < tally_event_info_set_get_count(events); i++) {
		const struct tally_event_info *event = tally_event_info_set_get_at_index(events, i);
		AUTO_FREE char *name = NULL;

		if (has_provider)
			text_join(&name, ":", tally_event_info_get_provider(event));
		text_join(&name, ":", tally_event_info_get_name(event));
		offer_text(offer, name);
	}
}
