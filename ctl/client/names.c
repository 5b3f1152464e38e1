#include "ctl/client/names.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"

static struct names *names_new(size_t room)
{
	struct names *names = allocate(1, sizeof(*names));

	names->list = allocate(room + 1, sizeof(*names->list));
	return names;
}

static void add(struct names *names, const char *name)
{
	names->list[names->count++] = must(strdup(name));
}

struct names *names_of_sessions(struct tally *handle)
{
	AUTO(tally_session_info_set) sessions = NULL;

	if (tally_list_sessions(handle, &sessions))
		return names_new(0);

	size_t count = tally_session_info_set_get_count(sessions);
	struct names *names = names_new(count);

	for (size_t i = 0; i < count; i++)
		add(names,
		    tally_session_info_get_name(tally_session_info_set_get_at_index(sessions, i)));
	return names;
}

struct names *names_of_triggers(struct tally *handle)
{
	AUTO(tally_trigger_set) triggers = NULL;

	if (tally_list_triggers(handle, &triggers))
		return names_new(0);

	size_t count = tally_trigger_set_get_count(triggers);
	struct names *names = names_new(count);

	for (size_t i = 0; i < count; i++)
		add(names, tally_trigger_get_name(tally_trigger_set_get_at_index(triggers, i)));
	return names;
}

struct names *names_of_channels(const struct tally_session_info *session)
{
	size_t count = tally_session_info_get_channel_count(session);
	struct names *names = names_new(count);

	for (size_t i = 0; i < count; i++) {
		const char *name = "";

		tally_map_channel_get_name(tally_session_info_get_channel_at_index(session, i),
					   &name);
		add(names, name);
	}
	return names;
}

void names_free(struct names *names)
{
	for (size_t i = 0; i < names->count; i++)
		free(names->list[i]);
	free(names->list);
	free(names);
}

bool names_have(const struct names *names, const char *name)
{
	for (size_t i = 0; i < names->count; i++) {
		if (strcmp(names->list[i], name) == 0)
			return true;
	}
	return false;
}

char *names_suggest(const struct names *names, const char *typed, const char *message)
{
	struct guess guess = { .typed = typed };

	for (size_t i = 0; i < names->count; i++)
		guess_offer(&guess, names->list[i]);
	/* A channel of the other type, or another user's trigger, can have the very name. */
	if (!guess.best || strcmp(guess.best, typed) == 0)
		return text_format("%s", message);
	return text_format("%s; did you mean '%s'?", message, guess.best);
}
