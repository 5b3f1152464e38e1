#include "ctl/client/channel.h"

#include "ctl/cli/arguments.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "rules/key.h"

#define USUAL_MAX_KEY_COUNT 4096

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
		return REFUSE(arguments_where(arguments, "buffer-ownership"),
			      "--buffer-ownership needs --type=user");
	*out = must(tally_map_channel_descriptor_kernel_string_key_scalar_value_create(values));
	return EXIT_OK;
}

static int set_properties(const struct arguments *arguments, const char *name,
			  struct tally_map_channel_descriptor *descriptor)
{
	const struct argument *update = arguments_find(arguments, "update-policy");
	const struct argument *dead = arguments_find(arguments, "dead-process-policy");
	const char *max_key_count = arguments_text(arguments, "max-key-count");
	int64_t count;

	if (update)
		tally_map_channel_descriptor_set_update_policy(descriptor, update->choice);
	if (dead &&
	    tally_map_channel_descriptor_user_set_dead_group_policy(descriptor, dead->choice))
		return REFUSE(arguments_where(arguments, "dead-process-policy"),
			      "--dead-process-policy needs --buffer-ownership=process");
	if (name && tally_map_channel_descriptor_set_name(descriptor, name))
		return REFUSE(arguments->where, "a channel cannot be named '%s'", name);
	if (!max_key_count)
		return EXIT_OK;
	if (!read_integer(max_key_count, &count) || count < 1)
		return REFUSE(arguments_where(arguments, "max-key-count"),
			      "--max-key-count takes an integer above 0, not '%s'", max_key_count);
	tally_map_channel_descriptor_set_max_key_count(descriptor, count);
	return EXIT_OK;
}

static int set_durations(const struct arguments *arguments,
			 struct tally_map_channel_descriptor *descriptor)
{
	const struct argument *idle = arguments_find(arguments, "min-idle");
	const struct argument *expiry = arguments_find(arguments, "expire-after");
	uint64_t min_idle = DEFAULT_MIN_IDLE;
	uint64_t expire_after = 0;

	if ((idle && parse_duration(idle->where, "min-idle", idle->text, true, &min_idle)) ||
	    (expiry &&
	     parse_duration(expiry->where, "expire-after", expiry->text, false, &expire_after)))
		return EXIT_USAGE;
	tally_map_channel_descriptor_set_min_idle(descriptor, min_idle);
	tally_map_channel_descriptor_set_expire_after(descriptor, expire_after);
	return EXIT_OK;
}

int channel_parse(const struct arguments *arguments, const char *name,
		  struct tally_map_channel_descriptor **descriptor)
{
	int status =
		create_descriptor(arguments, descriptor) ?: set_durations(arguments, *descriptor);

	return status ? status : set_properties(arguments, name, *descriptor);
}

static void describe_duration(struct arguments *arguments, const char *name, uint64_t milliseconds)
{
	AUTO_FREE char *text = duration_text(milliseconds);

	describe_text(arguments, name, text, NULL);
}

void channel_describe(const struct tally_map_channel *channel, struct arguments *arguments)
{
	enum tally_map_channel_type type;
	enum tally_map_value_type values;
	uint64_t count;
	uint64_t duration;
	enum tally_map_channel_update_policy update;
	enum tally_map_channel_buffer_ownership ownership;
	enum tally_map_channel_dead_group_policy dead;

	if (!tally_map_channel_get_type(channel, &type))
		describe_choice(arguments, "type", type, NO_DEFAULT);
	if (!tally_map_channel_get_value_type(channel, &values))
		describe_choice(arguments, "value-type", values,
				TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX);
	if (!tally_map_channel_get_max_key_count(channel, &count) && count != USUAL_MAX_KEY_COUNT)
		describe_integer(arguments, "max-key-count", (int64_t)count);
	if (!tally_map_channel_get_min_idle(channel, &duration) && duration != DEFAULT_MIN_IDLE)
		describe_duration(arguments, "min-idle", duration);
	if (!tally_map_channel_get_expire_after(channel, &duration) && duration)
		describe_duration(arguments, "expire-after", duration);
	if (!tally_map_channel_get_update_policy(channel, &update))
		describe_choice(arguments, "update-policy", update,
				TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_EVENT);
	if (!tally_map_channel_user_get_buffer_ownership(channel, &ownership))
		describe_choice(arguments, "buffer-ownership", ownership,
				TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_UID);
	if (!tally_map_channel_user_get_dead_group_policy(channel, &dead))
		describe_choice(arguments, "dead-process-policy", dead,
				TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_SUM_INTO_SHARED);
}
