/*
 * The options of a trigger's conditions and actions, such as --filter, --by and --unit.
 *
 * Each is one row of the table in options.c: its name and help, the parts of a trigger that take
 * it, how it is set on the library's object, and how it is read back. The command lines of
 * add-trigger and run, YAML in both directions, list-triggers' text and JSON, completion, --help
 * and the man page all come from that table.
 */
#pragma once

#include "ctl/client/client.h"
#include "ctl/json/document.h"

/* What can take an option. */
enum trigger_part {
	PART_USER_RULE = 1 << 0,
	PART_KERNEL_GLOB_RULE = 1 << 1,
	PART_PROBE_RULE = 1 << 2,
	PART_PMU_RULE = 1 << 3,
	PART_SESSION_CONDITION = 1 << 4,
	PART_PROCESS_CONDITION = 1 << 5,
	PART_THRESHOLD = 1 << 6,
	PART_INCREMENT = 1 << 7,
	PART_NOTIFY = 1 << 8,
	PART_SESSION_ACTION = 1 << 9,
	PART_RUN = 1 << 10, /* the verb, which gives it to each of its triggers that has fields */

	PART_KERNEL_RULES = PART_KERNEL_GLOB_RULE | PART_PROBE_RULE | PART_PMU_RULE,
	PART_RULES = PART_USER_RULE | PART_KERNEL_RULES,
	PART_ACTIONS = PART_INCREMENT | PART_NOTIFY | PART_SESSION_ACTION,
};

extern const struct option_table trigger_option_table;

/* The values of a rule's --type. */
extern const struct word rule_type_words[];

enum trigger_part rule_part(enum tally_event_rule_type type);

/* The type of channel that the events of @rule count in. A trigger without one passes NULL. */
enum tally_map_channel_type rule_channel_type(const struct tally_event_rule *rule);

/* Gives @rule and @action, either of which may be NULL, their options among @arguments. */
int options_set(const struct client *client, const struct arguments *arguments,
		struct tally_event_rule *rule, struct tally_action *action);

/* Reads the options of a condition or an action back. Set one of @section and @record. */
struct option_reader {
	const struct tally_condition *condition;
	const struct tally_action *action; /* NULL while the condition is read */
	const char *implied_session;       /* is marked as a default; may be NULL */

	struct arguments *section;  /* gets them as they would be typed */
	struct json_object *record; /* gets them as members, and null for one that is not set */

	/* For options.c. */
	const struct tally_event_rule *rule;
	const struct option_spec *option;
	const char *member;
};

void options_get(struct option_reader reader, enum trigger_part part);
