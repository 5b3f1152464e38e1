/* A set of values is one group's maps, as they were in one reading. */
#pragma once

#include <tally/map-values.h>

#include "base/wide.h"
#include "libctl/control/map/reading.h"

/* @group is one of @reading's. NULL without memory. */
struct tally_map_values_set *values_set_create(const struct reading *reading,
					       const Rpc__Group *group);

/* One key's part of a group's arrays of details, which proto/cells.h explains. */
struct details {
	const uint32_t *numbers;
	const int64_t *values;
	const int64_t *tags;
	size_t count;
};

static inline struct wide details_cell(struct details details, size_t i)
{
	return (struct wide){ details.values[i], details.tags[i] };
}

/* A key that the set lacks has none. */
struct details values_set_details(const struct tally_map_values_set *set, uint64_t key_index);

/* The cell of a detail that is a number; 0 if it is missing or not finite. */
struct wide values_set_number(const struct tally_map_values_set *set, uint64_t key_index,
			      uint32_t detail);
