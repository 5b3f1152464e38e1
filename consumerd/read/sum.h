/*
 * A sum is the total of the readings of one channel's sources, so that one value for each key
 * travels in place of one for each process and CPU; see Sum in consumer.proto.
 *
 * What wraps, and how that is marked, is sessiond's business alone. So a reading is only taken if
 * nothing in it can have wrapped, and then adding is all there is to do.
 */
#pragma once

#include "consumerd/source/reading.h"

struct sum;

/* Borrows @order. NULL if out of memory. */
struct sum *sum_new(const Consumer__Sum *order);
void sum_free(struct sum *sum);

/* Adds all of @reading, less its baseline, or gives false and adds none. @slot_map may be NULL. */
bool sum_add(struct sum *sum, const Consumer__SlotMap *slot_map, const Consumer__Reading *reading);

/* Fills the empty @totals. 0 or -ENOMEM. */
int sum_write(const struct sum *sum, Consumer__Reading *totals);
