#include "ctl/run/report.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/show/maps.h"

#define MAX_ZEROS_SHOWN 10

static bool is_same_file(int fd, int other_fd)
{
	struct stat file;
	struct stat other;

	return fstat(fd, &file) == 0 && fstat(other_fd, &other) == 0 &&
	       file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

/* A stream of our own, since stderr has no buffer. */
int output_open(const struct arguments *arguments, int usual_fd, struct output **out)
{
	const char *path = arguments_text(arguments, "output");
	const char *limit = arguments_text(arguments, "limit");
	struct output output = { path, format_chosen(arguments, &format_table),
				 .rows = USUAL_ANSWER_ROWS,
				 .has_filter = arguments_find(arguments, "filter") ||
					       arguments_find(arguments, "rules") };
	AUTO_CLOSE int fd = -1;

	if (limit && parse_integer("limit", limit, 0, INT64_MAX, &output.rows))
		return EXIT_USAGE;
	if (path && strcmp(path, "-") != 0) {
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	} else {
		int standard = path ? STDOUT_FILENO : usual_fd;

		output.name = standard == STDOUT_FILENO ? "standard output" : "standard error";
		fd = fcntl(standard, F_DUPFD_CLOEXEC, 0);
	}
	output.stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (!output.stream)
		return FAIL(EXIT_FAILED, "cannot write to %s: %s", output.name, strerror(errno));
	output.is_stderr = is_same_file(take_fd(&fd), STDERR_FILENO);
	*out = allocate(1, sizeof(**out));
	**out = output;
	return EXIT_OK;
}

void output_free(struct output *output)
{
	fclose(output->stream);
	free(output);
}

/* What makes a line on stderr harmless to the result, or NULL if nothing does. */
static const char *remark_prefix(const struct output *output)
{
	return output->is_stderr ? output->format->comment : "";
}

void output_remark(const struct output *output, const char *text)
{
	const char *prefix = isatty(STDERR_FILENO) ? "" : remark_prefix(output);

	if (prefix)
		print_line(stderr, "%s%s", prefix, text);
}

int output_finish(const struct output *output, const struct warnings *warnings)
{
	if (flush_output(output->stream, output->name))
		return EXIT_FAILED;
	if (remark_prefix(output))
		warnings_print(warnings, remark_prefix(output));
	return EXIT_OK;
}

const char *program_of(char *const *words)
{
	char *const *word = words + 1;

	if (strcmp(words[0], "env") != 0)
		return words[0];
	while (*word && strchr(*word, '='))
		word++;
	return *word && **word != '-' ? *word : words[0];
}

static void print_ending(FILE *stream, const struct outcome *outcome)
{
	putc('\n', stream);
	if (outcome->target) {
		print_line(stream, "Counted %s for %.3f s%s", outcome->target->title,
			   outcome->elapsed_seconds,
			   outcome->ending == ENDING_TARGET ? ", until it ended" : "");
		return;
	}

	const char *program = program_of(outcome->command->words);
	int status = outcome->command->wait_status;

	if (outcome->ending != ENDING_COMMAND)
		print_line(stream, "Counted %s for %.3f s, and then ended it", program,
			   outcome->elapsed_seconds);
	else if (WIFSIGNALED(status))
		print_line(stream, "%s was ended by signal %d (%s) after %.3f s", program,
			   WTERMSIG(status), strsignal(WTERMSIG(status)), outcome->elapsed_seconds);
	else
		print_line(stream, "%s exited with status %d after %.3f s", program,
			   WEXITSTATUS(status), outcome->elapsed_seconds);
}

static bool has_histogram(const struct channel *channel)
{
	for (size_t i = 0; i < channel->key_count; i++)
		if (channel->keys[i].metric_kind == TALLY_METRIC_KIND_HISTOGRAM)
			return true;
	return false;
}

/* A glob may take hundreds of events, of which most never happen. */
static void show_table(const struct output *output, const struct ruleset_channel *wanted,
		       const struct channel *channel, const char *title)
{
	bool is_long = wanted->role == ROLE_OTHER && channel->key_count > MAX_ZEROS_SHOWN;
	struct selection selection =
		selection_of_answer(wanted->role == ROLE_PERF_EVENTS ? 0 : output->rows);
	FILE *stream = output->stream;

	selection.hide_zeros = is_long || (has_histogram(channel) && channel_has_entries(channel));
	if (channel_has_entries(channel) || channel->drop_count ||
	    (channel->key_count && !is_long)) {
		show_channel(stream, channel, &selection, title);
	} else if (wanted->role == ROLE_OTHER || (channel->seconds && !wanted->is_default)) {
		putc('\n', stream);
		print_line(stream, "%s: none", title);
	}
}

/* The rules of user events have their reason among the warnings. */
static void explain_empty(const struct output *output, const struct ruleset *ruleset,
			  const struct ruleset_channel *wanted, const struct channel *channel)
{
	if (wanted->role == ROLE_OTHER && !channel_has_entries(channel) && !channel->drop_count &&
	    !channel->expired_count)
		print_line(output->stream, "(the rule was in place, but %s%s%s)",
			   ruleset_counts_pairs(ruleset, wanted)
				   ? "nothing both began and ended in that time"
				   : "no such event occurred",
			   output->has_filter ? ", or none passed the filter" : "",
			   ruleset_counts_calls(ruleset, wanted)
				   ? "; without DWARF, a probe cannot see calls that were inlined"
				   : "");
}

/* Under their titles, since the channels' names are made up. */
static void show_tables(const struct output *output, const struct ruleset *ruleset,
			const struct reading *reading, const struct channel *channels,
			bool explains)
{
	AUTO_FREE char *time = format_time(tally_snapshot_get_time(reading->snapshot));

	for (size_t i = 0; i < reading->channel_count; i++) {
		const struct channel *channel = &channels[i];
		const struct ruleset_channel *wanted =
			ruleset_find(ruleset, channel->type, channel->name);

		if (!wanted)
			continue;

		AUTO_FREE char *title = channel->seconds
						? text_format("%s, %.2f s to %s", wanted->title,
							      channel->seconds, time)
						: must(strdup(wanted->title));

		show_table(output, wanted, channel, title);
		if (explains)
			explain_empty(output, ruleset, wanted, channel);
	}
}

int report_interval(const struct output *output, const struct ruleset *ruleset,
		    const struct reading *after, const struct change *change)
{
	struct document document = { .stream = output->stream, .on_one_line = true };

	if (output->format == &format_table) {
		show_tables(output, ruleset, after, change->channels, false);
	} else {
		open_tables(&document, tally_snapshot_get_session(after->snapshot));
		add_tables(&document, after, change->channels, change->channel_count,
			   &(struct selection){ 0 });
		document_close(&document);
	}
	return flush_output(output->stream, output->name);
}

int report_end(const struct output *output, const struct ruleset *ruleset,
	       const struct reading *reading, const struct outcome *outcome)
{
	const struct format *format = output->format;

	if (format == &format_table) {
		print_ending(output->stream, outcome);
		show_tables(output, ruleset, reading, reading->channels, !outcome->warnings->count);
		derived_print(output->stream, &outcome->derived);
	} else if (format->write_run) {
		format->write_run(output->stream, reading, outcome);
	} else {
		format->write(output->stream, reading);
	}
	return output_finish(output, outcome->warnings);
}
