#include "ctl/run/summary.h"

#include <string.h>
#include <sys/wait.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/run/counting.h"
#include "ctl/show/maps.h"

#define MAX_ZEROS_SHOWN 10

/* Behind `env NAME=VALUE...`, which is how one preloads a library. */
static const char *program_of(char *const *words)
{
	char *const *word = words + 1;

	if (strcmp(words[0], "env") != 0)
		return words[0];
	while (*word && strchr(*word, '='))
		word++;
	return *word && **word != '-' ? *word : words[0];
}

static void print_ending(FILE *stream, const struct command *command)
{
	int status = command->wait_status;
	AUTO_FREE char *ending =
		WIFSIGNALED(status) ? text_format("was ended by signal %d (%s)", WTERMSIG(status),
						  strsignal(WTERMSIG(status)))
				    : text_format("exited with status %d", WEXITSTATUS(status));

	putc('\n', stream);
	print_line(stream, "%s %s after %.3f s", program_of(command->words), ending,
		   command->elapsed_seconds);
}

/* A glob may take hundreds of events, of which most never happen. */
static void show_traced(FILE *stream, const struct channel *channel, const char *title)
{
	bool is_long = channel->key_count > MAX_ZEROS_SHOWN;
	struct selection selection = { .hide_zeros = is_long };

	if (channel_has_entries(channel) || channel->drop_count || (channel->key_count && !is_long))
		show_channel(stream, channel, &selection, title);
	else
		fprintf(stream, "\n%s: none\n", title);
}

void show_summary(FILE *stream, const struct command *command, const struct reading *reading)
{
	print_ending(stream, command);
	for (size_t i = 0; i < reading->channel_count; i++) {
		const struct channel *channel = &reading->channels[i];
		const struct event_option *option = event_option_find(channel->name);

		if (option && option->title)
			show_traced(stream, channel, option->title);
		else if (channel->key_count || channel->drop_count)
			show_channel(stream, channel, &(struct selection){ 0 },
				     channel->type == TALLY_MAP_CHANNEL_TYPE_USER ? "User events"
										  : "Perf events");
	}
}
