/*
 * What sessiond has said about a source; see Legend in consumer.proto. It only ever saves work: a
 * source without one is read whole, with all its keys.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/consumer.pb-c.h"

/* A copy that outlives the request. NULL if it is malformed, or memory runs out. */
Consumer__Legend *legend_copy(const Consumer__Legend *legend);
void legend_free(Consumer__Legend *legend);

/* 0 unless sessiond knows the key of that slot of the field area. @legend may be NULL. */
static inline uint32_t legend_column(const Consumer__Legend *legend, uint32_t slot)
{
	if (!legend || slot - legend->first_field_slot >= legend->n_columns)
		return 0;
	return legend->columns[slot - legend->first_field_slot];
}
