#include "ctl/trigger/rule.h"

#include <limits.h>
#include <string.h>

#include "ctl/cli/describe.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"

#define LEVEL_COUNT (TALLY_LEVEL_DEBUG + 1)

const struct word rule_type_words[] = {
	{ "user", .value = TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT },
	{ "user:tracepoint", .value = TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT },
	{ "kernel:tracepoint", .value = TALLY_EVENT_RULE_TYPE_KERNEL_TRACEPOINT },
	{ "kernel", .value = TALLY_EVENT_RULE_TYPE_KERNEL_TRACEPOINT },
	{ "kernel:syscall:entry", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY },
	{ "syscall:entry", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY },
	{ "kernel:syscall:exit", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_EXIT },
	{ "syscall:exit", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_EXIT },
	{ "kernel:syscall:entry+exit", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY_EXIT },
	{ "syscall:entry+exit", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY_EXIT },
	{ "kernel:syscall", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY_EXIT },
	{ "syscall", .value = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY_EXIT },
	{ "kernel:kprobe", .value = TALLY_EVENT_RULE_TYPE_KERNEL_KPROBE },
	{ "kprobe", .value = TALLY_EVENT_RULE_TYPE_KERNEL_KPROBE },
	{ "kernel:uprobe", .value = TALLY_EVENT_RULE_TYPE_KERNEL_UPROBE },
	{ "uprobe", .value = TALLY_EVENT_RULE_TYPE_KERNEL_UPROBE },
	{ "kernel:pmu", .value = TALLY_EVENT_RULE_TYPE_KERNEL_PMU },
	{ 0 },
};

static const struct option_spec options[] = {
	{ "type", 't', "TYPE", "The kind of event", rule_type_words, .required = true },
	{ "name", 'n', "NAME", .help = "A glob of events (default: *), or one PMU event" },
	{ "location", 'L', "LOCATION",
	  .help = "kprobe: SYMBOL[+OFFSET]; uprobe: [elf:]PATH:SYMBOL or sdt:PATH:PROVIDER:NAME" },
	{ "event-name", 'E', "NAME",
	  .help = "What to call a probe's event (default: its location)" },
	{ "exclude-name", 'x', "GLOB", "Leave out these events", .repeatable = true },
	{ "log-level", 'l', "LEVEL[..]",
	  .help = "Exactly this level, or with .. at least as severe" },
	FILTER_OPTION('f'),
	{ "pid", 0, "PID", .help = "Kernel: only this process and its descendants" },
	{ "from-exec", .help = "Kernel: begin at that process's next exec" },
	{ "cgroup", 0, "PATH", .help = "Kernel: only this cgroup and those below it" },
	{ 0 },
};

const struct syntax rule_syntax = { .summary = "An event matches a rule", .options = options };

static int parse_level(const struct client *client, const struct argument *argument,
		       struct tally_event_rule *rule)
{
	const char *text = argument->text;
	size_t length = strlen(text);
	bool is_range = length >= 2 && strcmp(text + length - 2, "..") == 0;
	AUTO_FREE char *name = must(strndup(text, is_range ? length - 2 : length));
	struct word levels[LEVEL_COUNT + 1] = { 0 };

	if (is_range && !*name)
		return EXIT_OK;
	for (int level = 0; level < LEVEL_COUNT; level++)
		levels[level] = (struct word){ tally_level_name(level), .value = level };

	const struct word *level = parse_word(argument->where, "log-level", name, levels);
	enum tally_level_match match =
		is_range ? TALLY_LEVEL_MATCH_AT_LEAST_AS_SEVERE : TALLY_LEVEL_MATCH_EXACTLY;

	return level ? client_check_at(client, argument->where,
				       tally_event_rule_set_level(rule, match, level->value))
		     : EXIT_USAGE;
}

static int parse_process(const struct client *client, const struct arguments *arguments,
			 struct tally_event_rule *rule)
{
	const char *text = arguments_text(arguments, "pid");
	const char *where = arguments_where(arguments, text ? "pid" : "from-exec");
	bool from_exec = arguments_find(arguments, "from-exec");
	int64_t pid;

	if (!text)
		return from_exec ? REFUSE(where, "--from-exec needs --pid") : EXIT_OK;
	if (parse_integer_at(where, "pid", text, 1, INT_MAX, &pid))
		return EXIT_USAGE;
	return client_check_at(client, where,
			       tally_event_rule_set_process(rule, (pid_t)pid, from_exec));
}

int rule_parse_filter(const struct client *client, const struct arguments *arguments,
		      struct tally_event_rule *rule)
{
	const char *filter = arguments_text(arguments, "filter");

	return filter ? client_check_text(client, arguments_where(arguments, "filter"),
					  tally_event_rule_set_filter(rule, filter), filter)
		      : EXIT_OK;
}

static int create_probe(const struct client *client, const struct arguments *arguments,
			enum tally_event_rule_type type, struct tally_event_rule **out)
{
	const char *location = arguments_text(arguments, "location");

	if (arguments_find(arguments, "name"))
		return REFUSE(arguments_where(arguments, "name"),
			      "a probe takes no --name; --event-name names its event");
	if (!location)
		return REFUSE(arguments->where, "a probe needs --location=LOCATION");
	return client_check_at(
		client, arguments_where(arguments, "location"),
		tally_event_rule_create_probe(client->handle, type, location,
					      arguments_text(arguments, "event-name"), out));
}

static int create(const struct client *client, const struct arguments *arguments,
		  struct tally_event_rule **out)
{
	enum tally_event_rule_type type = arguments_choice(arguments, "type", 0);
	const char *name = arguments_text(arguments, "name");
	const struct argument *stray =
		arguments_find(arguments, "location") ?: arguments_find(arguments, "event-name");

	if (type == TALLY_EVENT_RULE_TYPE_KERNEL_KPROBE ||
	    type == TALLY_EVENT_RULE_TYPE_KERNEL_UPROBE)
		return create_probe(client, arguments, type, out);
	if (stray)
		return REFUSE(stray->where, "only a kprobe or a uprobe takes --%s",
			      stray->option->name);
	if (type == TALLY_EVENT_RULE_TYPE_KERNEL_PMU && !name)
		return REFUSE(arguments->where, "--type=kernel:pmu needs --name=EVENT");
	return client_check_at(client, arguments_where(arguments, "name"),
			       tally_event_rule_create(client->handle, type, name, out));
}

int rule_parse(const struct client *client, const struct arguments *arguments,
	       struct tally_event_rule **out)
{
	AUTO(tally_event_rule) rule = NULL;
	const struct argument *level = arguments_find(arguments, "log-level");
	const struct argument *cgroup = arguments_find(arguments, "cgroup");
	int status = create(client, arguments, &rule);

	FOR_EACH_ARGUMENT (each, arguments, "exclude-name") {
		if (!status)
			status = client_check_at(client, each->where,
						 tally_event_rule_add_exclusion(rule, each->text));
	}
	if (!status && level)
		status = parse_level(client, level, rule);
	if (!status)
		status = parse_process(client, arguments, rule);
	if (!status && cgroup)
		status = client_check_at(client, cgroup->where,
					 tally_event_rule_set_cgroup(rule, cgroup->text));
	if (!status)
		status = rule_parse_filter(client, arguments, rule);
	if (!status)
		*out = TAKE(rule);
	return status;
}

void rule_describe(const struct tally_event_rule *rule, struct arguments *section)
{
	enum tally_level_match match = tally_event_rule_get_level_match(rule);
	const char *level = tally_level_name(tally_event_rule_get_level(rule));
	const char *location = tally_event_rule_get_location(rule);

	describe_choice(section, "type", tally_event_rule_get_type(rule), NO_DEFAULT);
	describe_text(section, "location", location, NULL);
	describe_text(section, location ? "event-name" : "name", tally_event_rule_get_name(rule),
		      location ? location : "*");
	for (size_t i = 0; i < tally_event_rule_get_exclusion_count(rule); i++)
		describe_text(section, "exclude-name",
			      tally_event_rule_get_exclusion_at_index(rule, i), NULL);
	if (match != TALLY_LEVEL_MATCH_ANY && level) {
		AUTO_FREE char *text =
			text_format("%s%s", level, match == TALLY_LEVEL_MATCH_EXACTLY ? "" : "..");

		describe_text(section, "log-level", text, NULL);
	}
	describe_text(section, "filter", tally_event_rule_get_filter(rule), NULL);
	if (tally_event_rule_get_process(rule))
		describe_integer(section, "pid", tally_event_rule_get_process(rule));
	if (tally_event_rule_is_from_exec(rule))
		describe_text(section, "from-exec", "", NULL);
	describe_text(section, "cgroup", tally_event_rule_get_cgroup(rule), NULL);
}

enum tally_map_channel_type rule_channel_type(const struct tally_event_rule *rule)
{
	return tally_event_rule_get_type(rule) == TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT
		       ? TALLY_MAP_CHANNEL_TYPE_USER
		       : TALLY_MAP_CHANNEL_TYPE_KERNEL;
}
