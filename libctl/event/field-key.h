/* Running a step whose key comes from fields. A new key never waits for the daemon. */
#pragma once

#include "libctl/event/binding.h"

void field_key_count(const struct binding *binding, const struct step *step, struct event event);

/* The same for the bindings of these shapes, and quicker once the key exists. */
void field_key_count_one_label(const struct binding *binding, const union tally_value *fields);
void field_key_count_histogram(const struct binding *binding, const union tally_value *fields);
