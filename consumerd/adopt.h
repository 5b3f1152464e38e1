/* Making a source from the parcel that an earlier one, in any consumer, described itself with. */
#pragma once

#include "consumerd/source/source.h"

/* Leaves in @parcel the descriptors that it does not take. -EOPNOTSUPP for an unknown kind. */
int source_adopt(struct parcel *parcel, struct source **out);
