#include <string.h>

#include "base/replace-file.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"
#include "ctl/config/write.h"
#include "ctl/verbs/verb.h"

#define ANY_OWNER ((uid_t)-1)

static const struct option_spec options[] = {
	{ "owner-uid", 0, "USER",
	  .help = "Only this user's sessions and triggers (default: your own, or the "
		  "administrators')" },
	{ 0 },
};

struct choice {
	uid_t owner;
	bool by_administrator;
	size_t left_out;
};

/* Loading another user's objects would copy them, and the copies would count their events again. */
static bool is_chosen(struct choice *choice, uid_t owner, bool of_administrator)
{
	if (choice->owner != ANY_OWNER)
		return owner == choice->owner;
	choice->left_out += of_administrator != choice->by_administrator;
	return of_administrator == choice->by_administrator;
}

static int refuse_namesakes(const char *what, const char *name)
{
	return FAIL(EXIT_FAILED,
		    "that user has two %ss named '%s', one as an administrator, which one file "
		    "cannot hold",
		    what, name);
}

static int choose_sessions(const struct tally_session_info_set *all, struct choice *choice,
			   struct config_contents *contents)
{
	contents->sessions = allocate(tally_session_info_set_get_count(all), sizeof(void *));
	for (size_t i = 0; i < tally_session_info_set_get_count(all); i++) {
		const struct tally_session_info *session =
			tally_session_info_set_get_at_index(all, i);
		const char *name = tally_session_info_get_name(session);

		if (!is_chosen(choice, tally_session_info_get_owner_uid(session),
			       tally_session_info_is_of_administrator(session)))
			continue;
		for (size_t j = 0; j < contents->session_count; j++) {
			if (strcmp(name, tally_session_info_get_name(contents->sessions[j])) == 0)
				return refuse_namesakes("session", name);
		}
		contents->sessions[contents->session_count++] = session;
	}
	return EXIT_OK;
}

static int choose_triggers(const struct tally_trigger_set *all, struct choice *choice,
			   struct config_contents *contents)
{
	contents->triggers = allocate(tally_trigger_set_get_count(all), sizeof(void *));
	for (size_t i = 0; i < tally_trigger_set_get_count(all); i++) {
		const struct tally_trigger *trigger = tally_trigger_set_get_at_index(all, i);
		const struct tally_event_rule *rule =
			tally_condition_get_event_rule(tally_trigger_get_condition(trigger));
		const char *name = tally_trigger_get_name(trigger);

		if (!is_chosen(choice, tally_trigger_get_owner_uid(trigger),
			       tally_trigger_is_of_administrator(trigger)))
			continue;
		for (size_t j = 0; j < contents->trigger_count; j++) {
			if (strcmp(name, tally_trigger_get_name(contents->triggers[j])) == 0)
				return refuse_namesakes("trigger", name);
		}
		if (rule && tally_event_rule_get_process(rule))
			WARN("trigger %s names a PID, which will not outlast its process", name);
		contents->triggers[contents->trigger_count++] = trigger;
	}
	return EXIT_OK;
}

static int write_out(const char *path, const struct config_contents *contents)
{
	if (!path || strcmp(path, "-") == 0) {
		config_write(stdout, contents);
		return EXIT_OK;
	}

	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *stream = must(open_memstream(&text, &size));

	config_write(stream, contents);

	int status = flush_output(stream, path);

	fclose(stream);

	int err = status ? 0 : replace_file(path, must(text), size);

	return err ? FAIL(EXIT_FAILED, "cannot write to %s: %s", path, strerror(-err)) : status;
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_session_info_set) sessions = NULL;
	AUTO(tally_trigger_set) triggers = NULL;
	struct config_contents contents = { 0 };
	const char *user = arguments_text(arguments, "owner-uid");
	struct choice choice = { .owner = ANY_OWNER };
	int status = user ? parse_user("owner-uid", user, &choice.owner) : EXIT_OK;

	if (!status)
		status = client_connect(client);
	if (!status)
		status = client_check(client, tally_list_sessions(client->handle, &sessions));
	if (!status)
		status = client_check(client, tally_list_triggers(client->handle, &triggers));
	choice.by_administrator = tally_is_administrator(client->handle);
	if (!status)
		status = choose_sessions(sessions, &choice, &contents);
	if (!status)
		status = choose_triggers(triggers, &choice, &contents);
	if (!status && choice.left_out)
		WARN("other users' sessions and triggers are left out; --owner-uid saves one "
		     "user's");
	if (!status)
		status = write_out(arguments->operands[0], &contents);
	free(contents.sessions);
	free(contents.triggers);
	return status;
}

const struct verb verb_save = {
	.name = "save",
	.syntax = { "Write the sessions, channels and triggers as a file for `load`", options,
		    "[FILE]", .max_operands = 1 },
	.example = "tallyctl save site.yaml",
	.run = run,
};
