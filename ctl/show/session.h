#pragma once

#include "ctl/client/client.h"

/* In the words of add-map-channel's options; NULL for those that do not apply. */
struct channel_properties {
	const char *name;
	const char *type;
	const char *value_type;
	uint64_t max_key_count;
	const char *update_policy;
	const char *ownership;
	const char *dead_group_policy;
};

struct channel_properties properties_of_channel(const struct tally_map_channel *channel);

/* Prints a line about the session on stdout. */
void show_session_line(const struct tally_session_info *session);

/* Prints that line, and says so if the session has no channels. */
void show_session_heading(const struct tally_session_info *session);

/* Prints that line, and a table of the session's channels. */
void show_session(const struct tally_session_info *session);

const char *session_state(const struct tally_session_info *session);
