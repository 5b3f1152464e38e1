#include <inttypes.h>

#include "ctl/cli/values.h"
#include "ctl/trigger/condition.h"
#include "ctl/trigger/echo.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "count", 0, "COUNT", .help = "Exit after this many notifications" },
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

static int print_next(const struct client *client, struct tally_subscription *subscription)
{
	AUTO(tally_notification) notification = NULL;
	int status = client_check(client, tally_subscription_next(subscription, -1, &notification));

	if (status)
		return status;
	print_notification(notification);
	return flush_output(stdout, "standard output");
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
		complain("listening for notifications");
	for (; left && !status; left--)
		status = print_next(client, subscription);
	return status;
}

const struct verb verb_listen = {
	.name = "listen",
	.syntax = { "Print a line for each notification of a trigger", options, "[TRIGGER]...",
		    .max_operands = SIZE_MAX },
	.example = "tallyctl listen --count=1 too-many-errors",
	.run = run,
};
