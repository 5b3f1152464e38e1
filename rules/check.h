/*
 * The validator, which says whether a trigger makes sense. libtally-ctl runs it on each part as a
 * program builds it, so that a mistake is reported by the call that made it. The daemon trusts no
 * client, and runs it again on whatever arrives.
 *
 * It looks at nothing but the trigger. Who may add it is for the daemon to say, and whether this
 * machine has its events, or can read a PMU event's name, is for kernel/.
 *
 * Each function returns 0, or the kind of the first fault with @fault filled in.
 */
#pragma once

#include "base/fault.h"
#include "rules/probe-location.h"
#include "rules/trigger.h"

enum fault_kind {
	FAULT_INVALID = 1,
	FAULT_LIMIT,
	FAULT_KEY_TEMPLATE,
	FAULT_UNKNOWN, /* a number that only a newer program has a meaning for */
};

/* That @text is not empty, and has at most @limit bytes. @what is as in "session name". */
int text_check(const char *what, const char *text, size_t limit, struct fault *fault);

/* Likewise for what people read, such as a name, which has no control character either. */
int printable_check(const char *what, const char *text, size_t limit, struct fault *fault);

/* For a probe's @type of rule. It also takes @text apart. */
int location_check(enum rule_type type, const char *text, struct probe_location *parts,
		   struct fault *fault);

int rule_check(const struct rule *rule, struct fault *fault);
int condition_check(const struct condition *condition, struct fault *fault);

/* With a NULL @condition, as for an action that is in no trigger yet, only the action itself. */
int action_check(const struct action *action, const struct condition *condition,
		 struct fault *fault);

int action_count_check(size_t count, struct fault *fault);
