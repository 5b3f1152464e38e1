/*
 * Reads a store: finds its records, spells their keys, and turns their cells into a reading. The
 * kernel runs no tracing program on a CPU that is inside a call on a map, so this goes through
 * memory.
 *
 * The hashed records of release 0.1 keep their slots, and those of the pool come after. By its slot
 * a hashed record is in one of the two areas, and it leaves when that is first wiped.
 */
#pragma once

#include "consumerd/bpf/schema.h"
#include "consumerd/bpf/store.h"

struct record_list {
	ARRAY(struct record); /* by number */
};

/* Those that have been found. Zero is empty. */
struct records {
	struct record_list areas[2];
	struct record_list hashed;
	uint64_t settled; /* the header's, when the hashed ones were last complete */
};

void records_release(struct records *records);

int records_find_new(struct records *records, const struct store *store,
		     const struct schemas *schemas);

/* Claims the schemas of those that have been found, and no others. */
void records_claim_schemas(const struct records *records, struct schemas *schemas);

/* As a segment with the same keys and values would read. */
int records_read(struct records *records, const struct store *store, const struct schemas *schemas,
		 bool drains_extremes, Consumer__Reading *reading);

/* Has the minimum, maximum or last value of a record that has been found start afresh. */
void records_forget_details(const struct records *records, const struct store *store,
			    uint32_t slot);

/* Stops reading the closed area for good. It has to be quiet, and its records found. */
void records_leave_closed_area(struct records *records, const struct store *store);
