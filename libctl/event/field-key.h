/* Running a step whose key comes from fields. A new key never waits for the daemon. */
#pragma once

#include "libctl/event/binding.h"

void field_key_count(const struct binding *binding, const struct step *step, struct event event);

/* The same for a binding of SHAPE_ONE_LABEL. */
void field_key_count_one_label(const struct binding *binding, struct event event);
