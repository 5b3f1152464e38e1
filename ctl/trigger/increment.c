#include "ctl/trigger/increment.h"

#include <inttypes.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/trigger/echo.h"

static int parse_amount(const struct client *client, const char *text, struct tally_action *action)
{
	int64_t amount;

	if (!strspn(text, "+-0123456789"))
		return client_check(client, tally_action_set_amount_field(action, text));
	if (parse_integer("amount", text, INT64_MIN, INT64_MAX, &amount))
		return EXIT_USAGE;
	return client_check(client, tally_action_set_amount(action, amount));
}

static int parse_histogram(const struct client *client, const char *field, const char *buckets,
			   struct tally_action *action)
{
	AUTO_FREE char *list = buckets ? must(strdup(buckets)) : NULL;
	AUTO_FREE int64_t *bounds = allocate(list ? strlen(list) : 0, sizeof(*bounds));
	size_t count = 0;

	for (char *rest = list, *bound; (bound = strsep(&rest, ","));) {
		if (!read_integer(bound, &bounds[count++]))
			return FAIL(EXIT_USAGE,
				    "--buckets takes integers with commas between, not '%s'",
				    buckets);
	}
	return client_check(client, tally_action_set_histogram(action, field, bounds, count));
}

int increment_parse(const struct client *client, const struct arguments *arguments,
		    struct tally_action *action)
{
	const char *amount = arguments_text(arguments, "amount");
	const char *histogram = arguments_text(arguments, "histogram");
	const char *buckets = arguments_text(arguments, "buckets");

	if (arguments_exclude(arguments, "amount", "histogram"))
		return EXIT_USAGE;
	if (buckets && !histogram)
		return FAIL(EXIT_USAGE, "--buckets needs --histogram");
	FOR_EACH_ARGUMENT (each, arguments, "by") {
		int status = client_check(client, tally_action_add_by_field(action, each->text));

		if (status)
			return status;
	}
	if (amount)
		return parse_amount(client, amount, action);
	return histogram ? parse_histogram(client, histogram, buckets, action) : EXIT_OK;
}

void increment_print(const struct tally_action *action)
{
	enum tally_amount_type type = tally_action_get_amount_type(action);

	for (size_t i = 0; i < tally_action_get_by_field_count(action); i++)
		echo_option("by", tally_action_get_by_field_at_index(action, i));
	if (type == TALLY_AMOUNT_TYPE_CONSTANT)
		printf(" --amount=%" PRId64, tally_action_get_amount(action));
	echo_option(type == TALLY_AMOUNT_TYPE_HISTOGRAM ? "histogram" : "amount",
		    tally_action_get_amount_field(action));
	for (size_t i = 0; i < tally_action_get_bucket_count(action); i++)
		printf("%s%" PRId64,
		       i ? "," : " --buckets=", tally_action_get_bucket_at_index(action, i));
}
