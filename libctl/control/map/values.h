/* A set of values is one group's maps, as they were in one reading. */
#pragma once

#include <tally/map-values.h>

#include "libctl/control/map/reading.h"

/* @group is one of @reading's. NULL without memory. */
struct tally_map_values_set *values_set_create(const struct reading *reading,
					       const Rpc__Group *group);
