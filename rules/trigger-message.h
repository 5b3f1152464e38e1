/*
 * Reads a trigger's messages (proto/control.proto) as the structures of rules/trigger.h. A message
 * is how a trigger is built, sent and stored; the structures are what the daemon works from.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "rules/check.h"

/* These check what they have read, and return as rules/check.h says. It borrows from @message. */
int rule_read(const Rpc__EventRule *message, struct rule *rule, struct fault *fault);
int condition_read(const Rpc__Condition *message, struct condition *condition, struct fault *fault);
int action_read(const Rpc__Action *message, const struct condition *condition,
		struct action *action, struct fault *fault);

/* Whether two Rpc__Trigger have the same condition and actions. False without memory. */
bool trigger_messages_are_alike(const void *first, const void *second);
