#include "ctl/trigger/action.h"
#include "ctl/trigger/condition.h"
#include "ctl/verbs/verb.h"

static void print_trigger(const struct tally_trigger *trigger)
{
	print_line(stdout, "%s (owner %s)", tally_trigger_get_name(trigger),
		   tally_trigger_get_owner_name(trigger));
	putchar(' ');
	condition_print(tally_trigger_get_condition(trigger));
	for (size_t i = 0; i < tally_trigger_get_action_count(trigger); i++) {
		fputs("\n ", stdout);
		action_print(tally_trigger_get_action_at_index(trigger, i));
	}
	putchar('\n');
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_trigger_set) triggers = NULL;
	int status = client_connect(client);

	(void)arguments;
	if (!status)
		status = client_check(client, tally_list_triggers(client->handle, &triggers));
	for (size_t i = 0; i < tally_trigger_set_get_count(triggers); i++)
		print_trigger(tally_trigger_set_get_at_index(triggers, i));
	return status;
}

const struct verb verb_list_triggers = {
	.name = "list-triggers",
	.syntax = { .summary = "List the triggers, as the options that add them" },
	.example = "tallyctl list-triggers",
	.run = run,
};
