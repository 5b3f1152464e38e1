#include "libctl/control/argument.h"

#include <string.h>

#include "proto/fixed-limits.h"

enum tally_error check_text(struct tally *handle, const char *what, const char *text, size_t limit)
{
	return handle ? check_length(handle, what, text, limit)
		      : fail(NULL, TALLY_ERR_INVALID, "the handle is NULL");
}

enum tally_error check_length(struct tally *handle, const char *what, const char *text,
			      size_t limit)
{
	if (!text || !*text)
		return fail(handle, TALLY_ERR_INVALID, "the %s is %s", what,
			    text ? "empty" : "missing");
	if (strnlen(text, limit + 1) > limit)
		return fail(handle, TALLY_ERR_LIMIT, "the %s is longer than the limit of %zu bytes",
			    what, limit);
	return TALLY_OK;
}

enum tally_error check_session_name(struct tally *handle, const char *name)
{
	return check_text(handle, "session name", name, LIMIT_NAME_LENGTH);
}

enum tally_error check_trigger_name(struct tally *handle, const char *name)
{
	return check_text(handle, "trigger name", name, LIMIT_NAME_LENGTH);
}

enum tally_error check_channel_type(struct tally *handle, enum tally_map_channel_type type)
{
	if (type != TALLY_MAP_CHANNEL_TYPE_KERNEL && type != TALLY_MAP_CHANNEL_TYPE_USER)
		return fail(handle, TALLY_ERR_INVALID, "%d is no channel type", (int)type);
	return TALLY_OK;
}

enum tally_error check_channel_name(struct tally *handle, const char *session,
				    enum tally_map_channel_type type, const char *name)
{
	enum tally_error err = check_session_name(handle, session);

	if (!err)
		err = check_channel_type(handle, type);
	return err ? err : check_text(handle, "channel name", name, LIMIT_NAME_LENGTH);
}
