/*
 * A ruleset is what the questions of `tallyctl run` come to: channels and triggers, as the options
 * that add-map-channel and add-trigger would take. It needs no daemon, and has no session and no
 * scope until it is aimed.
 */
#pragma once

#include "ctl/config/config.h"
#include "ctl/run/questions.h"
#include "ctl/run/target.h"

enum channel_role {
	ROLE_USER_EVENTS,
	ROLE_PERF_EVENTS,
	ROLE_OTHER, /* it may have hundreds of keys, of which most stay 0 */
};

struct ruleset_channel {
	struct arguments *options;
	const char *name;
	enum tally_map_channel_type type;
	char *title;
	enum channel_role role;
	bool is_default; /* nobody asked for it, so it may well stay empty */
};

struct ruleset_trigger {
	struct arguments *options;
	const char *perf_event; /* if a refusal is only noted beside its key; or NULL */
	bool is_whole_machine;  /* it takes no target */
};

struct ruleset {
	ARRAY(struct ruleset_channel) channels;
	ARRAY(struct ruleset_trigger) triggers;
	ARRAY(struct config_outline *) files; /* which the options of ready rules borrow from */
};

/* With @for_any_machine, the default question has no event that needs a PMU. */
int ruleset_make(const struct questions *questions, bool for_any_machine, struct ruleset **out);
void ruleset_free(struct ruleset *ruleset);
DEFINE_AUTO(ruleset, ruleset_free)

/* NULL if there is none. A NULL @name means any. */
const struct ruleset_channel *ruleset_find(const struct ruleset *ruleset,
					   enum tally_map_channel_type type, const char *name);

/* Whether some rule that counts in @channel needs both a beginning and an end. */
bool ruleset_counts_pairs(const struct ruleset *ruleset, const struct ruleset_channel *channel);

/* Whether some such rule probes a function. */
bool ruleset_counts_calls(const struct ruleset *ruleset, const struct ruleset_channel *channel);

/* Leaves out the channels of @type, and the rules that count in them. */
void ruleset_drop(struct ruleset *ruleset, enum tally_map_channel_type type);

/* Makes every trigger count @scope in @session. It can be aimed again. */
void ruleset_aim(struct ruleset *ruleset, const char *session, const struct scope *scope);

/* Writes it as a configuration file, once it has been aimed at @session. */
int ruleset_print(struct ruleset *ruleset, struct client *client, const char *session,
		  FILE *stream);

/* The options of a trigger's condition, or NULL unless that is an event rule. */
struct arguments *rule_section(const struct arguments *trigger);
enum tally_event_rule_type rule_type_of(const struct arguments *rule);
bool rule_is_of_pairs(const struct arguments *rule);
enum tally_map_channel_type channel_type_of(enum tally_event_rule_type type);
