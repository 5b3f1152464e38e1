#include "ctl/json/session.h"

#include <string.h>

#include "ctl/show/session.h"

static void fill_channel(struct json_object *record, const struct tally_map_channel *channel)
{
	struct channel_properties properties = properties_of_channel(channel);

	record_text(record, "name", properties.name);
	record_text(record, "type", properties.type);
	record_text(record, "value_type", properties.value_type);
	record_count(record, "max_key_count", properties.max_key_count);
	record_text(record, "update_policy", properties.update_policy);
	record_text(record, "buffer_ownership", properties.ownership);
	record_text(record, "dead_process_policy", properties.dead_group_policy);
}

struct json_object *session_record(const struct tally_session_info *session, const char *current)
{
	const char *name = tally_session_info_get_name(session);
	struct json_object *record = record_new();

	record_text(record, "name", name);
	record_text(record, "state", session_state(session));
	record_owner(record, tally_session_info_get_owner_uid(session),
		     tally_session_info_get_owner_name(session));
	record_time(record, "created", tally_session_info_get_creation_time(session));
	record_flag(record, "current", current && strcmp(current, name) == 0);

	struct json_object *channels = record_list(record, "channels");

	for (size_t i = 0; i < tally_session_info_get_channel_count(session); i++)
		fill_channel(list_add_record(channels),
			     tally_session_info_get_channel_at_index(session, i));
	return record;
}
