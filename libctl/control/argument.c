#include "libctl/control/argument.h"

enum tally_error fail_fault(struct tally *handle, const struct fault *fault)
{
	static const enum tally_error codes[] = {
		[FAULT_INVALID] = TALLY_ERR_INVALID,
		[FAULT_LIMIT] = TALLY_ERR_LIMIT,
		[FAULT_KEY_TEMPLATE] = TALLY_ERR_KEY_TEMPLATE,
	};

	/* It came from a newer daemon's list, so it is for the daemon to judge. */
	if (fault->kind == FAULT_UNKNOWN)
		return TALLY_OK;
	(void)fail(handle, codes[fault->kind], "%s", fault->message);
	if (fault->kind == FAULT_KEY_TEMPLATE)
		handle_failure(handle)->offset = fault->offset;
	return codes[fault->kind];
}

enum tally_error check_text(struct tally *handle, const char *what, const char *text, size_t limit)
{
	return handle ? check_length(handle, what, text, limit)
		      : fail(NULL, TALLY_ERR_INVALID, "the handle is NULL");
}

enum tally_error check_length(struct tally *handle, const char *what, const char *text,
			      size_t limit)
{
	struct fault fault;

	if (!text)
		return fail(handle, TALLY_ERR_INVALID, "the %s is missing", what);
	return text_check(what, text, limit, &fault) ? fail_fault(handle, &fault) : TALLY_OK;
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
