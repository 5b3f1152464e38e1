/* Whether a trigger from a client makes sense. Nothing else in the daemon checks one again. */
#pragma once

#include "sessiond/model/trigger.h"

int trigger_check(const struct trigger *trigger, struct refusal *refusal);

/* For a key that is not a template. */
int key_check(const char *key, struct refusal *refusal);
