#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/config/files.h"
#include "ctl/config/warnings.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "dry-run", 'n', .help = "Only print what would change, or why it would be refused" },
	{ "missing-ok", .help = "Take a missing file or directory for an empty one" },
	{ 0 },
};

static const struct word change_words[] = {
	{ "added", .value = TALLY_CHANGE_TYPE_ADDED },
	{ "replaced", .value = TALLY_CHANGE_TYPE_REPLACED },
	{ "removed", .value = TALLY_CHANGE_TYPE_REMOVED },
	{ "started", .value = TALLY_CHANGE_TYPE_STARTED },
	{ "stopped", .value = TALLY_CHANGE_TYPE_STOPPED },
	{ "moved", .value = TALLY_CHANGE_TYPE_MOVED },
	{ 0 },
};

static char *name_object(const struct tally_change *change)
{
	enum tally_change_object object = tally_change_get_object(change);
	const char *name = tally_change_get_name(change);

	if (object != TALLY_CHANGE_OBJECT_CHANNEL)
		return text_format("%s %s",
				   object == TALLY_CHANGE_OBJECT_SESSION ? "Session" : "Trigger",
				   name);
	return text_format("Channel %s (%s) of session %s", name,
			   word_text(channel_type_words, tally_change_get_channel_type(change)),
			   tally_change_get_session_name(change));
}

static void print_change(const struct tally_change *change, bool is_dry)
{
	enum tally_change_type type = tally_change_get_type(change);
	const char *former_origin = tally_change_get_former_origin(change);
	const char *mood = is_dry ? "would be " : "";
	AUTO_FREE char *object = name_object(change);
	bool loses_values = tally_change_get_object(change) == TALLY_CHANGE_OBJECT_CHANNEL &&
			    type != TALLY_CHANGE_TYPE_ADDED;

	if (type != TALLY_CHANGE_TYPE_TAKEN_OVER)
		print_line(stdout, "%s %s%s%s.", object, mood, word_text(change_words, type),
			   loses_values ? ", losing its values" : "");
	if (former_origin)
		print_line(stdout, "%s %staken over from %s.", object, mood, former_origin);
}

/* *@configuration is the caller's even after a failure. */
static int gather(struct client *client, const struct arguments *arguments,
		  struct tally_configuration **configuration)
{
	bool may_be_missing = arguments_find(arguments, "missing-ok");
	int status = EXIT_OK;

	for (char **path = arguments->operands; *path; path++) {
		if (!**path)
			return FAIL(EXIT_USAGE, "the name of a file cannot be empty");

		AUTO_FREE char *origin = config_origin(*path);
		enum tally_error error =
			*configuration
				? tally_configuration_add_origin(*configuration, origin)
				: tally_configuration_create(client->handle, origin, configuration);

		if (error)
			return client_check(client, error);
		status |= config_read_path(client, *path, may_be_missing, *configuration);
	}
	return status;
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_configuration) configuration = NULL;
	AUTO(tally_change_set) changes = NULL;
	bool is_dry = arguments_find(arguments, "dry-run");
	int status = gather(client, arguments, &configuration);

	if (!status)
		status = client_connect(client);
	if (status)
		return status;
	status = client_check(client, tally_apply_configuration(client->handle, configuration,
								is_dry ? TALLY_APPLY_DRY_RUN : 0,
								&changes));
	/* What the daemon finds invalid is in a file, not on the command line. */
	if (status)
		return status == EXIT_USAGE ? EXIT_FAILED : status;
	for (size_t i = 0; i < tally_change_set_get_count(changes); i++)
		print_change(tally_change_set_get_at_index(changes, i), is_dry);
	if (!tally_change_set_get_count(changes))
		puts("Nothing to change.");
	if (!is_dry)
		warn_of_wrong_names(client, changes);
	return EXIT_OK;
}

const struct verb verb_load = {
	.name = "load",
	.syntax = { "Apply configuration files, all or not at all, changing only what differs",
		    options, "FILE|DIRECTORY...", .min_operands = 1, .max_operands = SIZE_MAX },
	.example = "tallyctl load --dry-run /etc/tally",
	/* Only the daemon knows which rules are unchanged, and so may name what has gone. */
	.trusts_events = true,
	.run = run,
};
