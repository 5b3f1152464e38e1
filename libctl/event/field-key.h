/* Running a step whose key comes from fields. A new key never waits for the daemon. */
#pragma once

#include "libctl/event/binding.h"

void field_key_count(const struct binding *binding, const struct step *step, struct event event);
