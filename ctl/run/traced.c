#include "ctl/run/traced.h"

#include <string.h>

#include "ctl/cli/memory.h"

const struct traced_option traced_options[] = {
	{ "syscall", "System calls", .type = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_ENTRY },
	{ "syscall-exit", "System call exits", .type = TALLY_EVENT_RULE_TYPE_KERNEL_SYSCALL_EXIT },
	{ "tracepoint", "Tracepoints", .type = TALLY_EVENT_RULE_TYPE_KERNEL_TRACEPOINT },
	{ "uprobe", "Function calls", TALLY_EVENT_RULE_TYPE_KERNEL_UPROBE, "elf:" },
	{ "usdt", "USDT probes", TALLY_EVENT_RULE_TYPE_KERNEL_UPROBE, "sdt:" },
	{ 0 },
};

const struct traced_option *traced_option_find(const char *name)
{
	for (const struct traced_option *option = traced_options; option->name; option++)
		if (strcmp(option->name, name) == 0)
			return option;
	return NULL;
}

bool has_traced_option(const struct arguments *arguments)
{
	for (const struct traced_option *option = traced_options; option->name; option++)
		if (arguments_find(arguments, option->name))
			return true;
	return false;
}

/* SYMBOL or PROVIDER:NAME. */
static const char *without_path(const struct traced_option *option, const char *text)
{
	const char *colon = strrchr(text, ':');

	if (colon && strcmp(option->name, "usdt") == 0)
		colon = memrchr(text, ':', colon - text);
	return colon && colon[1] ? colon + 1 : text;
}

/* It has its path only if another file's probe would otherwise share its key. */
static const char *name_probe(const struct traced_option *option, const struct arguments *arguments,
			      const struct argument *use)
{
	const char *name = without_path(option, use->text);

	FOR_EACH_ARGUMENT (other, arguments, option->name) {
		if (strcmp(other->text, use->text) != 0 &&
		    strcmp(without_path(option, other->text), name) == 0)
			return use->text;
	}
	return name;
}

enum tally_error traced_rule_create(struct tally *handle, const struct traced_option *option,
				    const struct arguments *arguments, const struct argument *use,
				    struct tally_event_rule **rule)
{
	const char *prefix = option->location_prefix;

	if (!prefix)
		return tally_event_rule_create(handle, option->type, use->text, rule);

	bool has_prefix = strncmp(use->text, prefix, strlen(prefix)) == 0;
	AUTO_FREE char *location = text_format("%s%s", has_prefix ? "" : prefix, use->text);

	return tally_event_rule_create_probe(handle, option->type, location,
					     name_probe(option, arguments, use), rule);
}
