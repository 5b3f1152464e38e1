#include "ctl/trigger/increment.h"

#include <inttypes.h>
#include <string.h>

#include "ctl/cli/describe.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"

static int parse_amount(const struct client *client, const struct argument *argument,
			struct tally_action *action)
{
	const char *text = argument->text;
	int64_t amount;

	if (!strspn(text, "+-0123456789"))
		return client_check_at(client, argument->where,
				       tally_action_set_amount_field(action, text));
	if (parse_integer_at(argument->where, "amount", text, INT64_MIN, INT64_MAX, &amount))
		return EXIT_USAGE;
	return client_check_at(client, argument->where, tally_action_set_amount(action, amount));
}

static int parse_histogram(const struct client *client, const struct argument *field,
			   const struct argument *buckets, struct tally_action *action)
{
	const char *where = buckets ? buckets->where : field->where;
	AUTO_FREE char *list = buckets ? must(strdup(buckets->text)) : NULL;
	AUTO_FREE int64_t *bounds = allocate(list ? strlen(list) : 0, sizeof(*bounds));
	size_t count = 0;

	for (char *rest = list; buckets && rest;) {
		const char *bound = strsep(&rest, ",");

		if (!read_integer(bound + strspn(bound, " "), &bounds[count++]))
			return REFUSE(where,
				      "--buckets takes integers with commas between, not '%s'",
				      buckets->text);
	}
	return client_check_at(client, where,
			       tally_action_set_histogram(action, field->text, bounds, count));
}

int increment_parse(const struct client *client, const struct arguments *arguments,
		    struct tally_action *action)
{
	const struct argument *amount = arguments_find(arguments, "amount");
	const struct argument *histogram = arguments_find(arguments, "histogram");
	const struct argument *buckets = arguments_find(arguments, "buckets");
	const struct argument *unit = arguments_find(arguments, "unit");
	const struct argument *description = arguments_find(arguments, "description");

	if (arguments_exclude(arguments, "amount", "histogram"))
		return EXIT_USAGE;
	if (buckets && !histogram)
		return REFUSE(buckets->where, "--buckets needs --histogram");
	FOR_EACH_ARGUMENT (each, arguments, "by") {
		int status = client_check_at(client, each->where,
					     tally_action_add_by_field(action, each->text));

		if (status)
			return status;
	}
	if ((unit &&
	     client_check_at(client, unit->where, tally_action_set_unit(action, unit->text))) ||
	    (description &&
	     client_check_at(client, description->where,
			     tally_action_set_description(action, description->text))))
		return EXIT_USAGE;
	if (amount)
		return parse_amount(client, amount, action);
	return histogram ? parse_histogram(client, histogram, buckets, action) : EXIT_OK;
}

void increment_describe(const struct tally_action *action, struct arguments *section)
{
	enum tally_amount_type type = tally_action_get_amount_type(action);
	AUTO_FREE char *buckets = NULL;

	for (size_t i = 0; i < tally_action_get_by_field_count(action); i++)
		describe_text(section, "by", tally_action_get_by_field_at_index(action, i), NULL);
	if (type == TALLY_AMOUNT_TYPE_CONSTANT)
		describe_integer(section, "amount", tally_action_get_amount(action));
	describe_text(section, type == TALLY_AMOUNT_TYPE_HISTOGRAM ? "histogram" : "amount",
		      tally_action_get_amount_field(action), NULL);
	for (size_t i = 0; i < tally_action_get_bucket_count(action); i++) {
		AUTO_FREE char *bound =
			text_format("%" PRId64, tally_action_get_bucket_at_index(action, i));

		text_join(&buckets, ",", bound);
	}
	describe_text(section, "buckets", buckets, NULL);
	describe_text(section, "unit", tally_action_get_unit(action), NULL);
	describe_text(section, "description", tally_action_get_description(action), NULL);
}
