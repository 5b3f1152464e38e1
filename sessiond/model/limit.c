#include "sessiond/model/limit.h"

#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"
#include "base/scoped.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* So far below UINT64_MAX that no sum of a use and a charge wraps. */
#define HIGHEST_LIMIT (UINT64_C(1) << 50)

#define UNDECIDED (HIGHEST_LIMIT + 1)

/* The daemon's own files and sockets, and a few connections from administrators. */
#define DESCRIPTORS_SET_ASIDE 40

static const struct {
	const char *name;
	const char *unit;
	uint64_t defaults[SCOPE_COUNT]; /* none where the machine decides */
} resources[RESOURCE_COUNT] = {
	[RESOURCE_CONNECTIONS] = { "connections", "connections", { 4096, 16384, 4096 } },
	[RESOURCE_ATTACH_CONNECTIONS] = { "attach-connections",
					  "connections",
					  { 8192, 32768, 8192 } },
	[RESOURCE_BUFFER_MEMORY] = { "buffer-memory", "bytes", { GIB, 2 * GIB, 4 * GIB } },
	[RESOURCE_JOBS] = { "jobs", "jobs", { 1024, 4096, 4096 } },
	[RESOURCE_SESSIONS] = { "sessions", "sessions", { 1024, 4096, 1024 } },
	[RESOURCE_CHANNELS] = { "channels",
				"user channels",
				{ LIMIT_USER_CHANNELS_PER_REALM, 4096,
				  LIMIT_USER_CHANNELS_PER_REALM } },
	[RESOURCE_KERNEL_CHANNELS] = { "kernel-channels", "kernel channels", { 0, 0, 1024 } },
	[RESOURCE_TRIGGERS] = { "triggers", "triggers", { 16384, 65536, 16384 } },
	[RESOURCE_TRIGGER_MEMORY] = { "trigger-memory",
				      "bytes",
				      { 64 * MIB, 256 * MIB, 256 * MIB } },
	[RESOURCE_KEYS] = { "keys", "keys", { 2 * MIB, 8 * MIB, 64 * MIB } },
	[RESOURCE_PROGRAMS] = { "programs", "programs", { 4096, 16384, 16384 } },
	[RESOURCE_PROGRAM_MEMORY] = { "program-memory", "bytes", { 256 * MIB, GIB, GIB } },
	[RESOURCE_PROCESSES] = { "processes", "processes", { 65536, 262144, 262144 } },
	[RESOURCE_GROUPS] = { "groups", "groups", { 131072, 524288, 524288 } },
	[RESOURCE_DESCRIPTORS] = { "descriptors", "descriptors", { 0 } },
	[RESOURCE_UNREAD_DESCRIPTORS] = { "unread-descriptors", "descriptors", { 0 } },
	[RESOURCE_SHARED_MEMORY] = { "shared-memory", "bytes", { 0 } },
	[RESOURCE_JOURNAL] = { "journal", "bytes", { UNDECIDED, UNDECIDED, UNDECIDED } },
	[RESOURCE_RULE_CHANGES] = { "rule-changes", "changes a minute", { 30000, 120000, 600000 } },
	[RESOURCE_PLAN_STEPS] = { "plan-steps", "steps", { 262144, 0, 4 * MIB } },
	[RESOURCE_PLAN_TIME] = { "plan-time", "milliseconds", { 500, 0, 10000 } },
	[RESOURCE_READ_SIZE] = { "read-size", "values", { 4 * MIB, 0, GIB } },
};

static const char *const scope_names[SCOPE_COUNT] = { "user", "total", "admin" };

const char *resource_name(enum resource resource)
{
	return resources[resource].name;
}

const char *resource_unit(enum resource resource)
{
	return resources[resource].unit;
}

const char *limit_scope_name(enum limit_scope scope)
{
	return scope_names[scope];
}

static void lower(uint64_t *limit, uint64_t highest)
{
	if (*limit > highest)
		*limit = highest ? highest : 1;
}

/* The ordinary users' three totals come to seven eighths, and the rest is for administrators. */
static void share_descriptors(struct limits *limits, uint64_t count)
{
	lower(&limits->of[RESOURCE_CONNECTIONS][SCOPE_USER], count / 32);
	lower(&limits->of[RESOURCE_CONNECTIONS][SCOPE_TOTAL], count / 16);
	lower(&limits->of[RESOURCE_ATTACH_CONNECTIONS][SCOPE_USER], count / 16);
	lower(&limits->of[RESOURCE_ATTACH_CONNECTIONS][SCOPE_TOTAL], count / 8);
	limits->of[RESOURCE_DESCRIPTORS][SCOPE_USER] = count * 9 / 16;
	limits->of[RESOURCE_DESCRIPTORS][SCOPE_TOTAL] = count * 11 / 16;
	limits->of[RESOURCE_DESCRIPTORS][SCOPE_ADMIN] = count;
	limits->of[RESOURCE_UNREAD_DESCRIPTORS][SCOPE_USER] = count / 4;
	limits->of[RESOURCE_UNREAD_DESCRIPTORS][SCOPE_TOTAL] = count / 2;
	limits->of[RESOURCE_UNREAD_DESCRIPTORS][SCOPE_ADMIN] = count;
	limits->descriptor_capacity = count;
}

/* What the ordinary users can keep in the daemon itself comes to about a quarter. */
static void share_memory(struct limits *limits, uint64_t bytes)
{
	static const struct {
		enum resource resource;
		uint64_t divisor; /* for the total; one user gets half of that */
	} shares[] = {
		{ RESOURCE_BUFFER_MEMORY, 8 },
		{ RESOURCE_TRIGGER_MEMORY, 64 },
		{ RESOURCE_PROGRAM_MEMORY, 32 },
		{ RESOURCE_KEYS, 8192 },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(shares); i++) {
		lower(&limits->of[shares[i].resource][SCOPE_USER], bytes / shares[i].divisor / 2);
		lower(&limits->of[shares[i].resource][SCOPE_TOTAL], bytes / shares[i].divisor);
	}
	limits->of[RESOURCE_SHARED_MEMORY][SCOPE_USER] = bytes / 4;
	limits->of[RESOURCE_SHARED_MEMORY][SCOPE_TOTAL] = bytes / 2;
	limits->of[RESOURCE_SHARED_MEMORY][SCOPE_ADMIN] = bytes / 2;
}

void limits_init(struct limits *limits, uint64_t descriptors, uint64_t memory)
{
	for (size_t i = 0; i < RESOURCE_COUNT; i++)
		memcpy(limits->of[i], resources[i].defaults, sizeof(limits->of[i]));
	lower(&descriptors, HIGHEST_LIMIT);
	lower(&memory, HIGHEST_LIMIT);
	share_descriptors(limits, descriptors > DESCRIPTORS_SET_ASIDE
					  ? descriptors - DESCRIPTORS_SET_ASIDE
					  : 1);
	share_memory(limits, memory);
}

/* Between two rewrites a journal takes up to four times its compact size: half, for the total. */
void limits_fit_journal(struct limits *limits, uint64_t bytes)
{
	static const uint64_t divisors[] = {
		[SCOPE_USER] = 16, [SCOPE_TOTAL] = 8, [SCOPE_ADMIN] = 1
	};
	uint64_t *limit = limits->of[RESOURCE_JOURNAL];

	if (!bytes || bytes > HIGHEST_LIMIT)
		bytes = HIGHEST_LIMIT;
	for (enum limit_scope scope = 0; scope < SCOPE_COUNT; scope++)
		if (limit[scope] == UNDECIDED)
			limit[scope] = bytes / divisors[scope];
}

/* SCOPE_COUNT if *@text begins with none. */
static enum limit_scope take_scope(const char **text)
{
	for (enum limit_scope scope = 0; scope < SCOPE_COUNT; scope++) {
		size_t length = strlen(scope_names[scope]);

		if (strncmp(*text, scope_names[scope], length) == 0 && (*text)[length] == '.') {
			*text += length + 1;
			return scope;
		}
	}
	return SCOPE_COUNT;
}

static int find_resource(const char *name, enum resource *resource, struct refusal *refusal)
{
	struct nearest nearest = { .wanted = name };

	for (*resource = 0; *resource < RESOURCE_COUNT; ++*resource) {
		if (strcmp(resource_name(*resource), name) == 0)
			return 0;
		nearest_offer(&nearest, resource_name(*resource));
	}
	return refuse(refusal, REFUSAL_INVALID, "there is no limit named '%s'; the nearest is '%s'",
		      name, nearest.best ? nearest.best : resource_name(0));
}

static bool parse_amount(const char *text, uint64_t *amount)
{
	static const char suffixes[] = "KMGT";
	char *end;

	*amount = strtoull(text, &end, 10);

	const char *suffix = *end ? strchr(suffixes, *end) : NULL;
	unsigned int shift = suffix ? 10 * (suffix - suffixes + 1) : 0;

	if (*text < '0' || *text > '9' || end[suffix != NULL] || *amount > HIGHEST_LIMIT >> shift)
		return false;
	*amount <<= shift;
	return true;
}

int limits_parse(struct limits *limits, const char *setting, struct refusal *refusal)
{
	enum limit_scope scope = take_scope(&setting);
	size_t length = strcspn(setting, "=");
	enum resource resource;
	char name[64] = "";
	uint64_t amount;

	if (length >= sizeof(name) || !setting[length] ||
	    !parse_amount(setting + length + 1, &amount))
		return refuse(refusal, REFUSAL_INVALID,
			      "a limit is [user.|total.|admin.]NAME=NUMBER[K|M|G|T], up to 1024T");
	if (find_resource(memcpy(name, setting, length), &resource, refusal))
		return REFUSED;
	if (scope == SCOPE_TOTAL && !resource_is_held(resource))
		return refuse(refusal, REFUSAL_INVALID, "'%s' has no total", name);
	if (resource == RESOURCE_CHANNELS && scope != SCOPE_TOTAL &&
	    amount > LIMIT_USER_CHANNELS_PER_REALM)
		return refuse(refusal, REFUSAL_INVALID, "a user can have at most %d user channels",
			      LIMIT_USER_CHANNELS_PER_REALM);
	if (scope == SCOPE_COUNT)
		limits->of[resource][SCOPE_USER] = limits->of[resource][SCOPE_ADMIN] = amount;
	else
		limits->of[resource][scope] = amount;
	return 0;
}
