/* Making a source from the bundle that an earlier one, in any consumer, described itself with. */
#pragma once

#include "consumerd/source/source.h"

/* Leaves in @bundle the descriptors that it does not take. -EOPNOTSUPP for an unknown kind. */
int source_adopt(struct fd_bundle *bundle, struct source **out);
