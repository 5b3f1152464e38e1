#include "ctl/json/document.h"
#include "ctl/json/trigger.h"
#include "ctl/trigger/echo.h"
#include "ctl/trigger/trigger.h"
#include "ctl/verbs/verb.h"

static void print_section(const struct argument *opener)
{
	putchar(' ');
	echo_option(opener->option->name, opener->text);
	for (const struct argument *each = opener->section ? opener->section->first : NULL; each;
	     each = each->next) {
		if (each->option->placeholder)
			echo_option(each->option->name, each->text);
		else
			printf(" --%s", each->option->name);
	}
	putchar('\n');
}

static void print_trigger(const struct tally_trigger *trigger)
{
	AUTO(arguments) options = trigger_describe(trigger, NULL);

	print_line(stdout, "%s (owner %s)", tally_trigger_get_name(trigger),
		   tally_trigger_get_owner_name(trigger));
	print_section(arguments_find(options, "condition"));
	FOR_EACH_ARGUMENT (action, options, "action")
		print_section(action);
}

static void show_triggers(const struct tally_trigger_set *triggers)
{
	for (size_t i = 0; i < tally_trigger_set_get_count(triggers); i++)
		print_trigger(tally_trigger_set_get_at_index(triggers, i));
	if (!tally_trigger_set_get_count(triggers))
		puts("No triggers.");
}

static void print_json(const struct tally_trigger_set *triggers)
{
	struct document document = begin_listing("list-triggers", "triggers");

	for (size_t i = 0; i < tally_trigger_set_get_count(triggers); i++)
		document_add(&document,
			     trigger_record(tally_trigger_set_get_at_index(triggers, i)));
	document_close(&document);
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_trigger_set) triggers = NULL;
	int status = client_connect(client);

	if (!status)
		status = client_check(client, tally_list_triggers(client->handle, &triggers));
	if (!status)
		(wants_json(arguments) ? print_json : show_triggers)(triggers);
	return status;
}

const struct verb verb_list_triggers = {
	.name = "list-triggers",
	.syntax = { "List the triggers, as the options that add them", .options = listing_options },
	.example = "tallyctl list-triggers",
	.run = run,
};
