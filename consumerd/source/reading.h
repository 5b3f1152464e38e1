/*
 * A reading is what one source holds at one moment: its cells that are not 0, and the keys that
 * name them. These build the Reading of consumer.proto, which owns its arrays and its keys, each of
 * which is one allocation.
 */
#pragma once

#include <stdint.h>

#include "base/wide.h"
#include "proto/consumer.pb-c.h"

/* Call in order of slot and then CPU. Leaves out a value of 0. 0 or -ENOMEM. */
int reading_add_cell(Consumer__Reading *reading, uint32_t slot, uint32_t cpu, struct wide value);

/* Makes room for @more cells, to be stored straight into the three arrays. 0 or -ENOMEM. */
int reading_reserve_cells(Consumer__Reading *reading, size_t more);

/* A copy of @key with its text and labels, as one allocation. NULL if out of memory. */
Consumer__FieldKey *field_key_copy(const Consumer__FieldKey *key);

/* Frees the contents, and keeps only the source's ID. */
void reading_clear(Consumer__Reading *reading);

/* Replaces the contents with @err, a negative errno value. */
void reading_fail(Consumer__Reading *reading, int err);
