#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"
#include "ctl/config/write.h"
#include "ctl/verbs/verb.h"
#include "proto/replace-file.h"

#define ANY_OWNER ((uid_t)-1)

static const struct option_spec options[] = {
	{ "owner-uid", 0, "USER",
	  .help = "Only this user's sessions and triggers (default: all that you see)" },
	{ 0 },
};

static int refuse_namesakes(const char *what, const char *name)
{
	return FAIL(EXIT_FAILED,
		    "two users have a %s named '%s', which one file cannot hold; choose one with "
		    "--owner-uid",
		    what, name);
}

static int choose_sessions(const struct tally_session_info_set *all, uid_t owner,
			   struct config_contents *contents)
{
	contents->sessions = allocate(tally_session_info_set_get_count(all), sizeof(void *));
	for (size_t i = 0; i < tally_session_info_set_get_count(all); i++) {
		const struct tally_session_info *session =
			tally_session_info_set_get_at_index(all, i);
		const char *name = tally_session_info_get_name(session);

		if (owner != ANY_OWNER && owner != tally_session_info_get_owner_uid(session))
			continue;
		for (size_t j = 0; j < contents->session_count; j++) {
			if (strcmp(name, tally_session_info_get_name(contents->sessions[j])) == 0)
				return refuse_namesakes("session", name);
		}
		contents->sessions[contents->session_count++] = session;
	}
	return EXIT_OK;
}

static int choose_triggers(const struct tally_trigger_set *all, uid_t owner,
			   struct config_contents *contents)
{
	contents->triggers = allocate(tally_trigger_set_get_count(all), sizeof(void *));
	for (size_t i = 0; i < tally_trigger_set_get_count(all); i++) {
		const struct tally_trigger *trigger = tally_trigger_set_get_at_index(all, i);
		const struct tally_event_rule *rule =
			tally_condition_get_event_rule(tally_trigger_get_condition(trigger));
		const char *name = tally_trigger_get_name(trigger);

		if (owner != ANY_OWNER && owner != tally_trigger_get_owner_uid(trigger))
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
	uid_t owner = ANY_OWNER;
	int status = user ? parse_user("owner-uid", user, &owner) : EXIT_OK;

	if (!status)
		status = client_connect(client);
	if (!status)
		status = client_check(client, tally_list_sessions(client->handle, &sessions));
	if (!status)
		status = client_check(client, tally_list_triggers(client->handle, &triggers));
	if (!status)
		status = choose_sessions(sessions, owner, &contents);
	if (!status)
		status = choose_triggers(triggers, owner, &contents);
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
	.example = "tallyctl save /etc/tally/site.yaml",
	.run = run,
};
