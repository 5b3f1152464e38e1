/*
 * The verb that counts a command or a running target, with no set-up, and prints what it counted.
 */
#include <string.h>
#include <sys/wait.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/run/private-daemon.h"
#include "ctl/run/repeats.h"
#include "ctl/run/report.h"
#include "ctl/top/loop.h"
#include "ctl/top/screen.h"
#include "ctl/trigger/options.h"
#include "ctl/verbs/verb.h"

#define SESSION "run"
#define MAX_REPEATS 100000

static const struct option_spec options[] = {
	{ "key", 0, "TEMPLATE", "The metric's name (default: {event_name})", .per_group = true },
	{ "and", .help = "Begin another question, with options of its own", .repeatable = true },
	TARGET_OPTIONS,
	{ "for", 0, "DURATION", .help = "End after this long" },
	{ "interval", 'I', "SECONDS", .help = "Print what changed this often, as it goes" },
	{ "top", .help = "Open the live view, which --interval paces" },
	{ "repeat", 'r', "COUNT", "Run the command this often, and give the mean and the spread",
	  .excludes = "pid all service cgroup interval top" },
	{ "print-config", .help = "Count nothing, and write the question as a file for /etc/tally",
	  .excludes = "format top repeat" },
	{ "session", 0, "NAME", "The session in that file (default: the unit's name, or run)",
	  .needs = "print-config" },
	{ "format", 'f', "FORMAT", "What to write (default: table)", .words = format_words },
	{ "output", 'o', "FILE",
	  .help = "Where to write it; - is stdout (default: that, or with a command stderr)" },
	{ "limit", 0, "COUNT",
	  .help = "Fold a table's further rows into one; 0 for never (default: 20)" },
	{ 0 },
};

/* All that one command line has and makes. */
struct run {
	const struct arguments *arguments;
	char **words; /* of the command, or NULL */
	struct target *target;
	struct questions *questions;
	struct ruleset *ruleset;
	uint64_t time_limit;  /* in milliseconds, or 0 */
	int64_t repeat_count; /* 0 without --repeat */
	struct pace pace;
	struct signal_state original_signals;
	char *session;
	struct private_daemon *daemon; /* NULL if it counts in the system's */
	struct client *client;
	struct output *output;
	struct repeats *repeats;
};

static void run_free(struct run *run)
{
	if (run->repeats)
		repeats_free(run->repeats);
	if (run->output)
		output_free(run->output);
	if (run->client)
		client_free(run->client);
	if (run->daemon)
		private_daemon_free(run->daemon);
	if (run->ruleset)
		ruleset_free(run->ruleset);
	if (run->questions)
		questions_free(run->questions);
	if (run->target)
		target_free(run->target);
	free(run->session);
	free(run);
}

DEFINE_AUTO(run, run_free)

static bool has(const struct run *run, const char *option)
{
	return arguments_find(run->arguments, option);
}

static bool prints_intervals(const struct run *run)
{
	return has(run, "interval") && !has(run, "top");
}

static int check_format(const struct run *run)
{
	const struct format *format = format_chosen(run->arguments, &format_table);
	bool has_intervals = prints_intervals(run);

	if (format != &format_table && format != &format_json &&
	    (has_intervals || has(run, "repeat")))
		return FAIL(EXIT_USAGE, "--%s writes a table or JSON, not %s",
			    has_intervals ? "interval" : "repeat",
			    arguments_text(run->arguments, "format"));
	return has(run, "top") ? screen_check() : EXIT_OK;
}

static int parse(struct run *run)
{
	const struct arguments *arguments = run->arguments;
	const char *limit = arguments_text(arguments, "for");
	const char *repeat = arguments_text(arguments, "repeat");

	if (target_parse(arguments, &run->target))
		return EXIT_USAGE;
	if (!run->target && !run->words && !has(run, "print-config"))
		return FAIL(EXIT_USAGE, "run needs a COMMAND, or one of -p PID, --service=UNIT, "
					"--cgroup=PATH and -a for the whole machine");
	return check_format(run) || pace_parse(arguments, &run->pace) ||
	       (limit && parse_duration(NULL, "for", limit, false, &run->time_limit)) ||
	       (repeat && parse_integer("repeat", repeat, 1, MAX_REPEATS, &run->repeat_count)) ||
	       questions_parse(arguments, run->words && !run->target, &run->questions) ||
	       ruleset_make(run->questions, has(run, "print-config"), &run->ruleset);
}

static int print_config(struct run *run)
{
	const struct target *target = run->target;
	const char *named = arguments_text(run->arguments, "session");

	if (!named && target && target->unit)
		run->session =
			must(strndup(target->unit, strrchr(target->unit, '.') - target->unit));
	else
		run->session = must(strdup(named ?: SESSION));
	ruleset_aim(run->ruleset, run->session, target ? &target->scope : &(struct scope){ 0 });

	/* A question that is refused must not empty the file that has the last one. */
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *draft = must(open_memstream(&text, &size));
	int status = client_open(NULL, NULL, &run->client)
			     ?: ruleset_print(run->ruleset, run->client, run->session, draft);

	fclose(draft);
	if (status || output_open(run->arguments, STDOUT_FILENO, &run->output))
		return EXIT_FAILED;
	fputs(must(text), run->output->stream);
	if (target && target->scope.pid)
		WARN("the rules name a PID, which will not outlast its process; --service would");
	else if (!target && run->words)
		WARN("a file cannot name a command, so the rules count the whole machine");
	return flush_output(run->output->stream, run->output->name);
}

static bool counts(const struct run *run, enum tally_map_channel_type type)
{
	return ruleset_find(run->ruleset, type, NULL);
}

/* With no events named, it counts what it can. */
static bool is_default_question(const struct run *run)
{
	return run->ruleset->channels.items[0].is_default;
}

/* Fails only if there is none and the question needs it. */
static int try_system_daemon(struct run *run)
{
	bool has_user_events = counts(run, TALLY_MAP_CHANNEL_TYPE_USER);
	AUTO(client) client = NULL;

	if (client_open(NULL, NULL, &client))
		return EXIT_FAILED;

	struct tally *handle = client->handle;
	enum tally_error error = tally_connect(handle);
	bool is_usable = !error && tally_daemon_has_feature(handle, TALLY_FEATURE_TRANSIENT);
	bool is_administrator = is_usable && tally_is_administrator(handle);

	if (!is_usable && has_user_events && !is_default_question(run))
		return FAIL(
			EXIT_FAILED,
			"a running program's user events come through the daemon that it knows, "
			"but %s",
			error ? tally_errmsg(handle, error)
			      : "that is an older release; restart it as this one");
	if (!is_usable && has_user_events)
		ruleset_drop(run->ruleset, TALLY_MAP_CHANNEL_TYPE_USER);
	else if (has_user_events && !is_administrator && is_default_question(run))
		ruleset_drop(run->ruleset, TALLY_MAP_CHANNEL_TYPE_KERNEL);
	if (is_administrator || (is_usable && has_user_events)) {
		client->connected = true;
		run->client = TAKE(client);
	}
	return EXIT_OK;
}

/*
 * Running programs know only the system's daemon, which also lends its administrators the
 * privileges for kernel events. All else counts in a private one, which disturbs nobody.
 */
static int choose_daemon(struct run *run)
{
	if (run->target && (counts(run, TALLY_MAP_CHANNEL_TYPE_USER) || geteuid() != 0) &&
	    try_system_daemon(run))
		return EXIT_FAILED;
	run->session = run->client ? text_format(SESSION "-%d", getpid()) : must(strdup(SESSION));
	return !run->client && (private_daemon_prepare(&run->daemon) ||
				(counts(run, TALLY_MAP_CHANNEL_TYPE_USER) &&
				 private_daemon_take_user_events(run->daemon)));
}

/* Prints what has changed from @before to @after. */
static int print_interval(const struct run *run, const struct reading *before,
			  const struct reading *after)
{
	AUTO(change) change = change_between(before, after, run->pace.seconds);

	return report_interval(run->output, run->ruleset, after, change);
}

/* *@last is the reading that the next interval begins with. */
static int print_intervals(const struct run *run, const struct counting *counting,
			   struct waiter *waiter, struct reading **last)
{
	struct pace pace = run->pace;
	int status = EXIT_OK;

	pace_start(&pace);
	while (!status && !waiter_check(waiter, pace_milliseconds_left(&pace))) {
		if (pace_milliseconds_left(&pace))
			continue;
		pace_advance(&pace);

		AUTO(reading) before = TAKE(*last);

		status = counting_read(counting, last) ?: print_interval(run, before, *last);
	}
	return status;
}

static bool is_over(void *waiter)
{
	return waiter_check(waiter, 0);
}

static int show_live(const struct run *run, const struct counting *counting, struct waiter *waiter)
{
	AUTO(reading) first = NULL;
	struct selection selection = { .hide_zeros = true };

	if (reading_of_session(run->client, counting->session, 0, &first))
		return EXIT_FAILED;

	AUTO(model) model = model_new(&selection, run->pace.seconds, TAKE(first));
	int status = loop_run_inside(run->client, model, run->pace,
				     &(struct loop_host){ waiter->fd, is_over, waiter });

	waiter->ending = waiter->ending ?: ENDING_USER;
	return status;
}

static int wait_for_end(const struct run *run, const struct counting *counting,
			struct waiter *waiter, struct reading **last)
{
	/* Whoever is watching need not wait for an answer that cannot come. */
	if (!run->words)
		warnings_print(&counting->mistakes, "");
	if (has(run, "top"))
		return show_live(run, counting, waiter);
	if (run->target && !run->words) {
		const char *limit = arguments_text(run->arguments, "for");
		AUTO_FREE char *time = limit ? duration_text(run->time_limit) : NULL;
		AUTO_FREE char *text =
			text_format("Counting %s%s%s; Ctrl-C ends it.", run->target->title,
				    time ? " for " : "", time ?: "");

		output_remark(run->output, text);
	}
	if (has(run, "interval"))
		return print_intervals(run, counting, waiter, last);
	while (!waiter_check(waiter, -1))
		continue;
	return EXIT_OK;
}

static int read_and_report(const struct run *run, const struct counting *counting,
			   struct waiter *waiter, const struct reading *last,
			   struct outcome outcome)
{
	AUTO(reading) reading = NULL;
	AUTO(warnings) warnings = NULL;

	if (counting_read(counting, &reading) || (last && print_interval(run, last, reading)))
		return EXIT_FAILED;

	int status = counting_explain(counting, reading, run->questions->could_split, &warnings);

	waiter_end_command(waiter);
	outcome.warnings = warnings;
	outcome.derived =
		derived_of(counting_perf_channel(counting, reading), outcome.elapsed_seconds);
	if (!run->repeats)
		return report_end(run->output, run->ruleset, reading, &outcome) ?: status;
	repeats_add(run->repeats, run->ruleset, TAKE(reading), &outcome);
	return status ?: counting_remove(counting);
}

/* Gives the status to exit with. *@goes_on is false if no further run should follow. */
static int count_once(struct run *run, bool *goes_on)
{
	AUTO(command) command = NULL;
	AUTO(counting) counting = NULL;
	AUTO(waiter) waiter = NULL;
	AUTO(reading) last = NULL;

	*goes_on = false;
	if ((run->words && command_fork(run->words, &run->original_signals, &command)) ||
	    (!run->client && private_daemon_start(run->daemon, false, &run->client)))
		return EXIT_RUN_FAILED;

	struct scope scope = run->target ? run->target->scope : (struct scope){ 0 };

	if (command && !run->target)
		scope = (struct scope){ .pid = command->pid, .from_exec = true };
	if (counting_start(run->client, run->ruleset, run->session, &scope, &counting) ||
	    (!run->output &&
	     output_open(run->arguments, command ? STDERR_FILENO : STDOUT_FILENO, &run->output)) ||
	    (prints_intervals(run) && counting_read(counting, &last)) ||
	    waiter_open(command, run->target, run->time_limit, &waiter))
		return EXIT_RUN_FAILED;

	double start = seconds_now();

	if (command)
		command_start(command);

	int status = wait_for_end(run, counting, waiter, &last);

	if (!status && waiter->ending == ENDING_DAEMON)
		status = FAIL(EXIT_FAILED, "the daemon has gone, and the run's values with it");

	struct outcome outcome = { command, run->target, waiter->ending, seconds_now() - start,
				   .follows_intervals = prints_intervals(run) };
	int refusal = command ? command_check_started(command) : EXIT_OK;

	if (!status && !refusal)
		status = read_and_report(run, counting, waiter, last, outcome);
	waiter_end_command(waiter);
	if (status || refusal)
		return refusal ?: EXIT_RUN_FAILED;
	*goes_on = !waiter->was_signalled;
	return command && waiter->ending == ENDING_COMMAND ? command_exit_status(command) : EXIT_OK;
}

/* It exits as the first run that failed. */
static int count_repeatedly(struct run *run)
{
	int first_failure = EXIT_OK;
	bool goes_on = true;

	run->repeats = repeats_new();
	for (int64_t i = 0; goes_on && i < run->repeat_count; i++) {
		int status = count_once(run, &goes_on);

		first_failure = first_failure ?: status;
	}
	if (repeats_count(run->repeats) && repeats_report(run->repeats, run->output, run->words))
		return EXIT_RUN_FAILED;
	return first_failure;
}

static int run_run(struct client *none, const struct arguments *arguments)
{
	AUTO(run) run = allocate(1, sizeof(*run));
	bool goes_on;

	(void)none;
	run->arguments = arguments;
	run->words = arguments->operand_count ? arguments->operands : NULL;
	if (parse(run))
		return EXIT_RUN_FAILED;
	if (has(run, "print-config"))
		return print_config(run) ? EXIT_RUN_FAILED : EXIT_OK;
	signals_hold(&run->original_signals);
	if ((run->target && target_watch(run->target)) || choose_daemon(run))
		return EXIT_RUN_FAILED;
	return run->repeat_count ? count_repeatedly(run) : count_once(run, &goes_on);
}

const struct verb verb_run = {
	.name = "run",
	.syntax = { "Count a command, a running process, a service or the machine, with no set-up",
		    options, "[[--] COMMAND [ARGUMENT]...]", .max_operands = SIZE_MAX,
		    .options_first = true, .tables = { &event_option_table, &trigger_option_table },
		    .part = PART_RULES | PART_INCREMENT, .omits = OPTIONS_THAT_RUN_SETS,
		    .has_groups = true },
	.example =
		"tallyctl run --service=nginx --syscall-exit='*' --filter='errno != 0' --by=errno",
	.reach = REACH_OWN,
	.failure_status = EXIT_RUN_FAILED,
	.run = run_run,
};
