#include <errno.h>

#include "libctl/control/argument.h"
#include "libctl/control/filter/compile.h"
#include "libctl/control/pmu/check.h"
#include "libctl/control/trigger/parts.h"
#include "proto/bounds.h"

DEFINE_AUTO(tally_event_rule, tally_event_rule_destroy)

const char *tally_level_name(enum tally_level level)
{
	static const char *const names[] = {
		"EMERG",        "ALERT",      "CRIT",           "ERR",           "WARNING",
		"NOTICE",       "INFO",       "DEBUG_SYSTEM",   "DEBUG_PROGRAM", "DEBUG_PROCESS",
		"DEBUG_MODULE", "DEBUG_UNIT", "DEBUG_FUNCTION", "DEBUG_LINE",    "DEBUG",
	};

	_Static_assert(ARRAY_LENGTH(names) == TALLY_LEVEL_DEBUG + 1, "every level has a name");
	return (size_t)level < ARRAY_LENGTH(names) ? names[level] : NULL;
}

enum tally_error tally_event_rule_create(struct tally *handle, enum tally_event_rule_type type,
					 const char *name, struct tally_event_rule **rule)
{
	Rpc__EventRule message = RPC__EVENT_RULE__INIT;
	bool pmu = type == TALLY_EVENT_RULE_TYPE_KERNEL_PMU;

	if (!rule || (!pmu && type != TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT))
		return fail_argument(handle);
	if (!name && !pmu)
		name = "*";
	enum tally_error err = check_text(handle, "event name", name, LIMIT_PATTERN_LENGTH);

	if (!err && pmu)
		err = check_pmu_event(handle, name);
	if (err)
		return err;
	AUTO(tally_event_rule) made = calloc(1, sizeof(*made));

	if (!made)
		return fail_memory(handle);
	made->handle = handle_ref(handle);
	message.type = (Rpc__EventRuleType)type;
	message.name = to_wire(name);
	err = part_update(made, &message);
	if (!err)
		*rule = TAKE(made);
	return err;
}

void tally_event_rule_destroy(struct tally_event_rule *rule)
{
	if (!rule)
		return;
	message_free(rule->message);
	handle_unref(rule->handle);
	free(rule);
}

static enum tally_error check_user_rule(const struct tally_event_rule *rule, const char *what)
{
	if (!rule)
		return fail(NULL, TALLY_ERR_INVALID, "the event rule is NULL");
	if (rule->message->type != RPC__EVENT_RULE_TYPE__EVENT_RULE_TYPE_USER_TRACEPOINT)
		return fail(rule->handle, TALLY_ERR_INVALID, "only user events can have %s", what);
	return TALLY_OK;
}

enum tally_error tally_event_rule_add_exclusion(struct tally_event_rule *rule, const char *glob)
{
	char *exclusions[LIMIT_EXCLUSIONS];
	enum tally_error err = check_user_rule(rule, "exclusions");

	if (!err)
		err = check_text(rule->handle, "excluded name", glob, LIMIT_PATTERN_LENGTH);
	if (err)
		return err;
	Rpc__EventRule next = *rule->message;

	if (next.n_exclusions == LIMIT_EXCLUSIONS)
		return fail(rule->handle, TALLY_ERR_LIMIT,
			    "an event rule can have at most %d exclusions", LIMIT_EXCLUSIONS);
	for (size_t i = 0; i < next.n_exclusions; i++)
		exclusions[i] = next.exclusions[i];
	exclusions[next.n_exclusions++] = to_wire(glob);
	next.exclusions = exclusions;
	return part_update(rule, &next);
}

enum tally_error tally_event_rule_set_level(struct tally_event_rule *rule,
					    enum tally_level_match match, enum tally_level level)
{
	enum tally_error err = check_user_rule(rule, "a level");

	if (err)
		return err;
	if (match == TALLY_LEVEL_MATCH_ANY)
		level = 0;
	if ((unsigned int)match > TALLY_LEVEL_MATCH_AT_LEAST_AS_SEVERE || !tally_level_name(level))
		return fail_argument(rule->handle);
	rule->message->level_match = (Rpc__LevelMatch)match;
	rule->message->level = level;
	return TALLY_OK;
}

enum tally_error tally_event_rule_set_filter(struct tally_event_rule *rule, const char *filter)
{
	AUTO_FREE uint8_t *program = NULL;
	struct filter_error fault;
	size_t size;
	enum tally_error err = check_user_rule(rule, "a filter");

	if (err)
		return err;
	struct tally *handle = rule->handle;

	if (!filter)
		return fail_argument(handle);
	int result = filter_compile(filter, handle->flags & TALLY_O_ILP32 ? 32 : 64, &program,
				    &size, &fault);

	if (result == -ENOMEM)
		return fail_memory(handle);
	if (result)
		return fail_at(handle, TALLY_ERR_FILTER, fault.offset, fault.message);

	Rpc__EventRule next = *rule->message;

	next.filter_text = to_wire(filter);
	next.filter_program = (ProtobufCBinaryData){ size, program };
	return part_update(rule, &next);
}

enum tally_error tally_event_rule_set_process(struct tally_event_rule *rule, pid_t pid,
					      bool from_exec)
{
	if (!rule || pid <= 0)
		return fail_argument(rule ? rule->handle : NULL);
	if (rule->message->type != RPC__EVENT_RULE_TYPE__EVENT_RULE_TYPE_KERNEL_PMU)
		return fail(rule->handle, TALLY_ERR_INVALID,
			    "only a PMU event can be limited to a process; filter user events on "
			    "$ctx.vpid");
	rule->message->scope_pid = (uint32_t)pid;
	rule->message->from_exec = from_exec;
	return TALLY_OK;
}

enum tally_event_rule_type tally_event_rule_get_type(const struct tally_event_rule *rule)
{
	return rule ? (enum tally_event_rule_type)rule->message->type : 0;
}

const char *tally_event_rule_get_name(const struct tally_event_rule *rule)
{
	if (!rule)
		return NULL;
	return *rule->message->name ? rule->message->name : "*";
}

size_t tally_event_rule_get_exclusion_count(const struct tally_event_rule *rule)
{
	return rule ? rule->message->n_exclusions : 0;
}

const char *tally_event_rule_get_exclusion_at_index(const struct tally_event_rule *rule,
						    size_t index)
{
	return rule && index < rule->message->n_exclusions ? rule->message->exclusions[index]
							   : NULL;
}

enum tally_level_match tally_event_rule_get_level_match(const struct tally_event_rule *rule)
{
	return rule ? (enum tally_level_match)rule->message->level_match : 0;
}

enum tally_level tally_event_rule_get_level(const struct tally_event_rule *rule)
{
	return rule ? (enum tally_level)rule->message->level : 0;
}

const char *tally_event_rule_get_filter(const struct tally_event_rule *rule)
{
	return rule ? from_wire(rule->message->filter_text) : NULL;
}

pid_t tally_event_rule_get_process(const struct tally_event_rule *rule)
{
	return rule ? (pid_t)rule->message->scope_pid : 0;
}

bool tally_event_rule_is_from_exec(const struct tally_event_rule *rule)
{
	return rule && rule->message->from_exec;
}
