#include "ctl/client/vocabulary.h"
#include "ctl/top/loop.h"
#include "ctl/top/screen.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	SESSION_OPTION,
	{ "interval", 0, "SECONDS", .help = "Read this often (default: 1)" },
	CHANNEL_SELECTION_OPTIONS,
	KEY_SELECTION_OPTIONS,
	{ 0 },
};

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(selection) selection = NULL;
	AUTO(reading) first = NULL;
	struct pace pace;

	if (selection_parse(arguments, &selection) || pace_parse(arguments, &pace))
		return EXIT_USAGE;

	int status = screen_check();

	/* Before the screen is taken, so that errors stay and ssh can ask for a password. */
	if (!status)
		status = selection_read(client, arguments, selection, &first);
	if (status)
		return status;

	AUTO(model) model = model_new(selection, pace.seconds, TAKE(first));

	return loop_run(client, model, pace);
}

const struct verb verb_top = {
	.name = "top",
	.syntax = { "Watch totals, rates and histograms live; ? lists the keys", options,
		    SESSION_OPERAND },
	.example = "tallyctl top --interval=0.5 --key-glob='requests*'",
	.run = run,
};
