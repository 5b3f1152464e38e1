#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	SESSION_OPTION,
	{ "type", 't', "TYPE", "What the channel counts", channel_type_words, .required = true },
	{ "value-type", 0, "TYPE", "Where values wrap (default: signed-int-max)",
	  .words = value_type_words },
	{ "max-key-count", 0, "COUNT", .help = "Drop new keys past this many (default: 4096)" },
	{ "update-policy", 0, "POLICY", "When triggers share a key, add once (default: per-event)",
	  .words = update_policy_words },
	{ "buffer-ownership", 0, "OWNER", "Keep values apart for each (default: user)",
	  .words = ownership_words },
	{ "dead-process-policy", 0, "POLICY",
	  "For a dead process's values (default: sum-into-shared)",
	  .words = dead_group_policy_words },
	{ 0 },
};

static int create_descriptor(const struct arguments *arguments,
			     struct tally_map_channel_descriptor **out)
{
	int values = arguments_choice(arguments, "value-type", TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX);
	const struct argument *ownership = arguments_find(arguments, "buffer-ownership");

	if (arguments_choice(arguments, "type", 0) == TALLY_MAP_CHANNEL_TYPE_USER) {
		*out = must(tally_map_channel_descriptor_user_string_key_scalar_value_create(
			values, ownership ? ownership->choice
					  : TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_UID));
		return EXIT_OK;
	}
	if (ownership)
		return FAIL(EXIT_USAGE, "--buffer-ownership needs --type=user");
	*out = must(tally_map_channel_descriptor_kernel_string_key_scalar_value_create(values));
	return EXIT_OK;
}

static int describe(const struct arguments *arguments,
		    struct tally_map_channel_descriptor *descriptor)
{
	const struct argument *update = arguments_find(arguments, "update-policy");
	const struct argument *dead = arguments_find(arguments, "dead-process-policy");
	const char *max_key_count = arguments_text(arguments, "max-key-count");
	const char *name = arguments->operands[0];
	int64_t count;

	if (update)
		tally_map_channel_descriptor_set_update_policy(descriptor, update->choice);
	if (dead &&
	    tally_map_channel_descriptor_user_set_dead_group_policy(descriptor, dead->choice))
		return FAIL(EXIT_USAGE, "--dead-process-policy needs --buffer-ownership=process");
	if (name && tally_map_channel_descriptor_set_name(descriptor, name))
		return FAIL(EXIT_USAGE, "a channel cannot be named '%s'", name);
	if (!max_key_count)
		return EXIT_OK;
	if (!read_integer(max_key_count, &count) || count < 1)
		return FAIL(EXIT_USAGE, "--max-key-count takes an integer above 0, not '%s'",
			    max_key_count);
	tally_map_channel_descriptor_set_max_key_count(descriptor, count);
	return EXIT_OK;
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_map_channel_descriptor) descriptor = NULL;
	AUTO(tally_map_channel) channel = NULL;
	const char *session = NULL;
	const char *name = NULL;
	int status = create_descriptor(arguments, &descriptor);

	if (!status)
		status = describe(arguments, descriptor);
	if (!status)
		status = client_session(client, arguments_text(arguments, "session"), &session);
	if (!status)
		status = client_check(client,
				      tally_session_create_map_channel(client->handle, session,
								       descriptor, &channel));
	if (status)
		return status;
	tally_map_channel_get_name(channel, &name);
	print_line(stdout, "Channel %s added to session %s.", name, session);
	return EXIT_OK;
}

const struct verb verb_add_map_channel = {
	.name = "add-map-channel",
	.syntax = { "Add a channel of counters to a session", options, "[CHANNEL]",
		    .max_operands = 1 },
	.example = "tallyctl add-map-channel --type=user --buffer-ownership=process requests",
	.run = run,
};
