/*
 * What a key is called in Prometheus. That depends on the key alone, so no other key can rename it.
 * Keys may share a metric, but then have its type, and differ in the label `key` or `by`.
 */
#pragma once

#include "ctl/client/reading.h"

struct naming {
	const char *name; /* the key up to its fields; borrowed */
	char *by;         /* the fields' names with commas between them, or NULL */
	char *labels;     /* `key`, `by` and the fields */
};

/* False if the key's fields are malformed. */
bool naming_init(struct naming *naming, const struct key *key);
void naming_destroy(struct naming *naming);

/* The caller frees these. The ending of a metric's name decides its type. */
char *counter_name(const char *key_name);
char *gauge_name(const char *key_name);
char *histogram_name(const char *key_name);
