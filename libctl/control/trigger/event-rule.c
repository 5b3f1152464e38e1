#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "libctl/control/argument.h"
#include "libctl/control/kernel-events.h"
#include "libctl/control/pmu/check.h"
#include "libctl/control/trigger/location.h"
#include "libctl/control/trigger/parts.h"
#include "proto/fixed-limits.h"
#include "rules/filter/compile.h"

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

static enum tally_error check_name(struct tally *handle, const Rpc__EventRule *message)
{
	bool is_probe = rule_type_is_probe((enum rule_type)message->type);
	enum tally_error err =
		check_length(handle, "event name", message->name,
			     is_probe ? LIMIT_LOCATION_LENGTH : LIMIT_PATTERN_LENGTH);

	if (err)
		return err;
	return (enum rule_type)message->type == RULE_KERNEL_PMU
		       ? check_pmu_event(handle, message->name)
		       : check_kernel_events(handle, message);
}

enum tally_error rule_create(struct tally *handle, enum tally_event_rule_type type,
			     const char *name, const char *location, struct tally_event_rule **out)
{
	Rpc__EventRule message = RPC__EVENT_RULE__INIT;
	AUTO(tally_event_rule) rule = calloc(1, sizeof(*rule));
	enum tally_error err = TALLY_OK;

	if (!rule)
		return fail_memory(handle);
	rule->handle = handle ? handle_ref(handle) : NULL;
	if (rule_type_is_probe((enum rule_type)type))
		err = location_create(handle, (enum rule_type)type, location, &rule->location);
	message.type = (Rpc__EventRuleType)type;
	message.name = (char *)name;
	message.location = to_wire(rule->location ? rule->location->text : NULL);
	if (!err)
		err = check_name(handle, &message);
	if (!err)
		err = part_update(rule, &message);
	if (!err)
		*out = TAKE(rule);
	return err;
}

enum tally_error rule_rename(struct tally_event_rule *rule, const char *name)
{
	Rpc__EventRule next = *rule->message;

	next.name = (char *)name;
	return check_name(rule->handle, &next) ?: part_update(rule, &next);
}

enum tally_error tally_event_rule_create(struct tally *handle, enum tally_event_rule_type type,
					 const char *name, struct tally_event_rule **rule)
{
	if (!handle || !rule || (unsigned int)type >= RULE_TYPE_COUNT)
		return fail_argument(handle);
	if (rule_type_is_probe((enum rule_type)type))
		return fail(handle, TALLY_ERR_INVALID,
			    "a probe needs a location: see tally_event_rule_create_probe()");
	if (!name && rule_type_has_glob((enum rule_type)type))
		name = "*";
	return rule_create(handle, type, name, NULL, rule);
}

enum tally_error tally_event_rule_create_probe(struct tally *handle,
					       enum tally_event_rule_type type,
					       const char *location, const char *event_name,
					       struct tally_event_rule **rule)
{
	if (!handle || !rule || !rule_type_is_probe((enum rule_type)type))
		return fail_argument(handle);
	return rule_create(handle, type, event_name ? event_name : location, location, rule);
}

void tally_event_rule_destroy(struct tally_event_rule *rule)
{
	if (!rule)
		return;
	message_free(rule->message);
	handle_unref(rule->handle);
	free(rule->location);
	free(rule);
}

static bool has_levels(enum rule_type type)
{
	return type == RULE_USER_TRACEPOINT;
}

static bool has_fields(enum rule_type type)
{
	return type != RULE_KERNEL_PMU;
}

static enum tally_error check_type(const struct tally_event_rule *rule,
				   bool (*fits)(enum rule_type type), const char *otherwise)
{
	if (!rule)
		return fail(NULL, TALLY_ERR_INVALID, "the event rule is NULL");
	return fits(rule_type_of(rule)) ? TALLY_OK
					: fail(rule->handle, TALLY_ERR_INVALID, "%s", otherwise);
}

enum tally_error tally_event_rule_add_exclusion(struct tally_event_rule *rule, const char *glob)
{
	char *exclusions[LIMIT_EXCLUSIONS];
	enum tally_error err = check_type(rule, rule_type_has_glob,
					  "only a rule whose name is a glob can have exclusions");

	if (!err)
		err = check_length(rule->handle, "excluded name", glob, LIMIT_PATTERN_LENGTH);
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
	enum tally_error err = check_type(rule, has_levels, "only user events can have a level");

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
	enum tally_error err = check_type(rule, has_fields,
					  "a PMU event has no fields, so it cannot have a filter");

	if (err)
		return err;
	struct tally *handle = rule->handle;

	if (!filter)
		return fail_argument(handle);

	bool is_narrow = handle ? handle->flags & TALLY_O_ILP32 : sizeof(long) < sizeof(int64_t);
	int result = filter_compile(filter, is_narrow ? 32 : 64, &program, &size, &fault);

	if (result == -ENOMEM)
		return fail_memory(handle);
	if (result)
		return fail_at(handle, TALLY_ERR_FILTER, fault.offset, fault.message);

	Rpc__EventRule next = *rule->message;

	next.filter_text = to_wire(filter);
	next.filter_program = (ProtobufCBinaryData){ size, program };
	return part_update(rule, &next);
}

static enum tally_error set_scope(struct tally_event_rule *rule, pid_t pid, bool from_exec,
				  const char *cgroup)
{
	enum tally_error err = check_type(rule, rule_type_is_kernel,
					  "only a kernel event can be limited to a process or a "
					  "cgroup; filter user events on $ctx.vpid");

	if (err)
		return err;

	Rpc__EventRule next = *rule->message;

	if ((cgroup && next.scope_pid) || (pid && *next.scope_cgroup))
		return fail(rule->handle, TALLY_ERR_INVALID,
			    "a rule can be limited to a process or to a cgroup, but not to both");
	next.scope_pid = (uint32_t)pid;
	next.from_exec = from_exec;
	next.scope_cgroup = to_wire(cgroup);
	return part_update(rule, &next);
}

enum tally_error tally_event_rule_set_process(struct tally_event_rule *rule, pid_t pid,
					      bool from_exec)
{
	if (!rule || pid <= 0)
		return fail_argument(rule ? rule->handle : NULL);
	return set_scope(rule, pid, from_exec, NULL);
}

/* A machine that also has cgroups of version 1 keeps those of version 2 one level down. */
static const char *cgroup_root(void)
{
	return access("/sys/fs/cgroup/unified/cgroup.controllers", F_OK) == 0
		       ? "/sys/fs/cgroup/unified"
		       : "/sys/fs/cgroup";
}

/* By the nearest directory that exists. */
static bool is_in_cgroup_file_system(const char *path)
{
	char nearest[LIMIT_PATH_LENGTH + 1];
	struct statfs about;

	snprintf(nearest, sizeof(nearest), "%s", path);
	while (statfs(nearest, &about) < 0) {
		char *slash = strrchr(nearest, '/');

		if (!slash)
			return false;
		*slash = '\0';
	}
	return about.f_type == CGROUP2_SUPER_MAGIC;
}

/*
 * /proc/PID/cgroup and systemd write a path from the root cgroup with a slash in front. A path
 * means the same once its cgroup has gone, so that a configuration's rule does not change then.
 */
static bool is_from_root_cgroup(const char *path)
{
	char directory[PATH_MAX];

	if (*path != '/')
		return true;
	if (is_in_cgroup_file_system(path))
		return false;
	return access(path, F_OK) < 0 ||
	       (snprintf(directory, sizeof(directory), "%s%s", cgroup_root(), path) < PATH_MAX &&
		access(directory, F_OK) == 0);
}

enum tally_error tally_event_rule_set_cgroup(struct tally_event_rule *rule, const char *path)
{
	char directory[LIMIT_PATH_LENGTH + 1];

	if (!rule)
		return fail_argument(NULL);

	enum tally_error err = check_length(rule->handle, "cgroup's path", path, LIMIT_PATH_LENGTH);

	if (err)
		return err;
	if (snprintf(directory, sizeof(directory), "%s%s%s",
		     is_from_root_cgroup(path) ? cgroup_root() : "", *path == '/' ? "" : "/",
		     path) > LIMIT_PATH_LENGTH)
		return fail(rule->handle, TALLY_ERR_LIMIT, "the cgroup's path is too long");
	return set_scope(rule, 0, false, directory);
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

const char *tally_event_rule_get_cgroup(const struct tally_event_rule *rule)
{
	return rule ? from_wire(rule->message->scope_cgroup) : NULL;
}

const char *tally_event_rule_get_location(const struct tally_event_rule *rule)
{
	return rule ? from_wire(rule->message->location) : NULL;
}
