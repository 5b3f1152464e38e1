/*
 * A segment as one reading sees it. Reading a hole through a mapping allocates the page, so
 * nothing outside the extents is touched. They are scanned after the reading begins: whatever
 * lies outside them was written later, and is for the next reading.
 */
#pragma once

#include "consumerd/source/extents.h"
#include "consumerd/source/reading.h"
#include "consumerd/source/source.h"
#include "proto/segment.h"

struct segment_view {
	int fd;
	const struct segment_layout *layout;
	const uint8_t *memory;
	const struct extents *extents;
	const Consumer__SlotMap *slot_map; /* may be NULL */
};

/* Gives @reading the keys that are not in the slot map, and its `corrupt` flag. 0 or -ENOMEM. */
int segment_view_read_keys(const struct segment_view *view, Consumer__Reading *reading);

/*
 * Gives @reading, which has its keys, its cells. 0 or -ENOMEM. With @needs_every_key, it gives up
 * with -ENOKEY at a cell whose key is not in the slot map.
 */
int segment_view_read_cells(const struct segment_view *view, bool needs_every_key,
			    Consumer__Reading *reading);
