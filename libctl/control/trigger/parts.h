/*
 * The parts of a trigger. Each owns its wire message. A setter changes a shallow copy and then
 * swaps in a clone of that, so one that fails has changed nothing.
 */
#pragma once

#include <tally/action.h>
#include <tally/condition.h>
#include <tally/event-rule.h>

#include "libctl/control/handle.h"
#include "rules/rule-type.h"

struct tally_event_rule {
	struct tally *handle; /* NULL if it was made by <tally/kernel-rule.h> */
	Rpc__EventRule *message;
	struct location *location; /* a probe's, in parts */
};

struct tally_condition {
	Rpc__Condition *message;
	struct tally_event_rule rule; /* a read-only view into the message, with no handle */
};

struct tally_action {
	struct tally *handle;
	Rpc__Action *message;
};

static inline enum rule_type rule_type_of(const struct tally_event_rule *rule)
{
	return (enum rule_type)rule->message->type;
}

/* For a known @type. Only a probe has a @location. @handle may be NULL. */
enum tally_error rule_create(struct tally *handle, enum tally_event_rule_type type,
			     const char *name, const char *location, struct tally_event_rule **out);
enum tally_error rule_rename(struct tally_event_rule *rule, const char *name);

/* These copy @message. NULL without memory. */
struct tally_condition *condition_create(const Rpc__Condition *message);
struct tally_action *action_create(struct tally *handle, const Rpc__Action *message);

/* Gives @part, a rule or an action, a copy of the message @next. */
#define part_update(part, next)                                  \
	({                                                       \
		void *clone_ = message_clone(next);              \
		if (clone_) {                                    \
			message_free((part)->message);           \
			(part)->message = clone_;                \
		}                                                \
		clone_ ? TALLY_OK : fail_memory((part)->handle); \
	})

/* Records what is wrong with @text, and where. */
enum tally_error check_key_template(struct tally *handle, const char *text, bool has_event);

/* Records a fault in a filter or a key template, for tally_error_offset(). */
static inline enum tally_error fail_at(struct tally *handle, enum tally_error code, size_t offset,
				       const char *reason)
{
	(void)fail(handle, code, "%s at offset %zu: %s", error_describe(code), offset, reason);
	handle_failure(handle)->offset = (ssize_t)offset;
	return code;
}
