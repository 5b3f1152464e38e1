#include <inttypes.h>
#include <string.h>

#include "ctl/cli/values.h"
#include "ctl/json/document.h"
#include "ctl/trigger/condition.h"
#include "ctl/trigger/echo.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "count", 0, "COUNT", .help = "Exit after this many notifications" },
	LISTING_FORMAT_OPTION,
	{ 0 },
};

static void print_notification(const struct tally_notification *notification)
{
	enum tally_condition_type type = tally_notification_get_condition_type(notification);
	uint64_t missed = tally_notification_get_missed_count(notification);
	AUTO_FREE char *time = format_time(tally_notification_get_time(notification));

	fputs(time, stdout);
	echo_field("trigger", tally_notification_get_trigger_name(notification));
	echo_field("condition", word_text(condition_words, type));
	echo_field("session", tally_notification_get_session_name(notification));
	echo_field("channel", tally_notification_get_channel_name(notification));
	echo_field("key", tally_notification_get_key(notification));
	if (type == TALLY_CONDITION_TYPE_MAP_VALUE_GE)
		printf(" value=%" PRId64, tally_notification_get_value(notification));
	if (type == TALLY_CONDITION_TYPE_PROCESS_EXITED)
		printf(" pid=%d", tally_notification_get_pid(notification));
	echo_field("process", tally_notification_get_process_name(notification));
	if (missed)
		printf(" missed=%" PRIu64, missed);
	putchar('\n');
}

static struct json_object *notification_record(const struct tally_notification *notification)
{
	enum tally_condition_type type = tally_notification_get_condition_type(notification);
	struct json_object *record = record_of_schema("listen");

	record_instant(record, tally_notification_get_time(notification));
	record_text(record, "trigger", tally_notification_get_trigger_name(notification));
	record_count(record, "owner_uid", tally_notification_get_owner_uid(notification));
	record_word(record, "condition", condition_words, type);
	record_text(record, "session", tally_notification_get_session_name(notification));
	record_text(record, "channel", tally_notification_get_channel_name(notification));
	record_text(record, "key", tally_notification_get_key(notification));
	record_integer_if(record, "value", type == TALLY_CONDITION_TYPE_MAP_VALUE_GE,
			  tally_notification_get_value(notification));
	record_integer_if(record, "pid", type == TALLY_CONDITION_TYPE_PROCESS_EXITED,
			  tally_notification_get_pid(notification));
	record_text(record, "process_name", tally_notification_get_process_name(notification));
	record_count(record, "missed", tally_notification_get_missed_count(notification));
	return record;
}

static int print_next(struct tally_subscription *subscription, bool as_json)
{
	AUTO(tally_notification) notification = NULL;
	enum tally_error error = tally_subscription_next(subscription, -1, &notification);

	if (error)
		return FAIL(exit_status_of(error), "%s", tally_errmsg(NULL, error));
	if (as_json)
		print_record(notification_record(notification));
	else
		print_notification(notification);
	return flush_output(stdout, "standard output");
}

static bool notifies(const struct tally_trigger_set *triggers, const char *name)
{
	for (size_t i = 0; i < tally_trigger_set_get_count(triggers); i++) {
		const struct tally_trigger *trigger = tally_trigger_set_get_at_index(triggers, i);

		if (strcmp(tally_trigger_get_name(trigger), name) != 0)
			continue;
		for (size_t j = 0; j < tally_trigger_get_action_count(trigger); j++)
			if (tally_action_get_type(tally_trigger_get_action_at_index(trigger, j)) ==
			    TALLY_ACTION_TYPE_NOTIFY)
				return true;
	}
	return false;
}

/* Not an error, since the trigger may yet be added. */
static int warn_of_silent_triggers(const struct client *client, const struct arguments *arguments)
{
	AUTO(tally_trigger_set) triggers = NULL;
	int status = client_check(client, tally_list_triggers(client->handle, &triggers));

	for (size_t i = 0; !status && i < arguments->operand_count; i++)
		if (!notifies(triggers, arguments->operands[i]))
			WARN("no trigger named '%s' has a notify action", arguments->operands[i]);
	return status;
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_subscription) subscription = NULL;
	const char *count = arguments_text(arguments, "count");
	int64_t left = INT64_MAX;
	int status = count ? parse_integer("count", count, 1, INT64_MAX, &left) : EXIT_OK;

	if (!status)
		status = client_connect(client);
	if (!status)
		status = client_check(client,
				      tally_subscribe(client->handle,
						      (const char *const *)arguments->operands,
						      arguments->operand_count, &subscription));
	if (!status)
		status = warn_of_silent_triggers(client, arguments);
	if (!status)
		complain("listening for notifications");
	for (; left && !status; left--)
		status = print_next(subscription, wants_json(arguments));
	return status;
}

const struct verb verb_listen = {
	.name = "listen",
	.syntax = { "Print a line for each notification of a trigger", options, "[TRIGGER]...",
		    .max_operands = SIZE_MAX },
	.example = "tallyctl listen --count=1 too-many-errors",
	.run = run,
};
