#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "ctl/export/format.h"
#include "ctl/run/command.h"
#include "ctl/run/counting.h"
#include "ctl/run/private-daemon.h"
#include "ctl/run/summary.h"
#include "ctl/trigger/options.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "format", 'f', "FORMAT", "What to write (default: table)", .words = format_words },
	{ "output", 'o', "FILE", .help = "Where to write it; - is stdout (default: stderr)" },
	{ 0 },
};

struct output {
	const char *name;
	const struct format *format;
	FILE *stream;
	bool is_stderr;
};

static bool is_same_file(int fd, int other_fd)
{
	struct stat file;
	struct stat other;

	return fstat(fd, &file) == 0 && fstat(other_fd, &other) == 0 &&
	       file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

/* A stream of our own, since stderr has no buffer. */
static int open_output(const struct arguments *arguments, struct output *output)
{
	const char *path = arguments_text(arguments, "output");
	AUTO_CLOSE int fd = -1;

	output->format = format_chosen(arguments, &format_table);
	if (path && strcmp(path, "-") != 0) {
		output->name = path;
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	} else {
		output->name = path ? "standard output" : "standard error";
		fd = fcntl(path ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	}
	output->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (!output->stream)
		return FAIL(EXIT_FAILED, "cannot write to %s: %s", output->name, strerror(errno));
	output->is_stderr = is_same_file(take_fd(&fd), STDERR_FILENO);
	return EXIT_OK;
}

static int report(const struct counting *counting, const struct command *command,
		  const struct output *output)
{
	const struct format *format = output->format;
	AUTO(warnings) warnings = NULL;
	AUTO(reading) reading = NULL;
	int status = counting_read(counting, &reading);

	if (status)
		return status;
	status = counting_explain(counting, reading, &warnings);
	if (format == &format_table)
		show_summary(output->stream, command, reading);
	else if (format->write_run)
		format->write_run(output->stream, reading, command, warnings);
	else
		format->write(output->stream, reading);
	if (flush_output(output->stream, output->name))
		return EXIT_FAILED;
	if (!output->is_stderr || format->comment)
		warnings_print(warnings, output->is_stderr ? format->comment : "");
	return status;
}

static int run_and_report(const struct counting *counting, struct command *command,
			  const struct arguments *arguments)
{
	struct output output;

	if (open_output(arguments, &output))
		return EXIT_RUN_FAILED;

	int status = command_run(command);

	if (!status)
		status = report(counting, command, &output) ? EXIT_RUN_FAILED
							    : command_exit_status(command);
	fclose(output.stream);
	return status;
}

static int run(struct client *none, const struct arguments *arguments)
{
	AUTO(private_daemon) daemon = NULL;
	AUTO(command) command = NULL;
	AUTO(client) client = NULL;
	AUTO(counting) counting = NULL;
	struct signal_state original;

	(void)none;
	signals_hold(&original);
	/* The command is forked first, so that it never has a descriptor of the daemon's. */
	if (private_daemon_prepare(&daemon) ||
	    command_fork(arguments->operands, &original, &command) ||
	    private_daemon_start(daemon) || client_open(NULL, NULL, &client) ||
	    client_connect(client) || counting_start(client, arguments, command->pid, &counting))
		return EXIT_RUN_FAILED;
	return run_and_report(counting, command, arguments);
}

const struct verb verb_run = {
	.name = "run",
	.syntax = { "Count a command and its descendants, with no set-up", options,
		    "[--] COMMAND [ARGUMENT]...", .min_operands = 1, .max_operands = SIZE_MAX,
		    .options_first = true, .tables = { &event_option_table, &trigger_option_table },
		    .part = PART_RUN },
	.example = "tallyctl run --user='http:*' --by=route --pmu=task-clock -- ./server",
	.reach = REACH_OWN,
	.failure_status = EXIT_RUN_FAILED,
	.run = run,
};
