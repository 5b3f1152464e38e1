/* The fields that --by made a key from, taken back out of its text. */
#pragma once

#include "ctl/client/reading.h"

struct label {
	const char *name;  /* letters, digits and underscores */
	const char *value; /* the field's own bytes, with no escapes */
};

struct labels {
	struct label *list;
	size_t count;
	char *text; /* what the labels point into */
};

/* A key that is not made from fields has none, however it is spelled. */
struct labels *labels_of_key(const struct key *key);
void labels_free(struct labels *labels);
DEFINE_AUTO(labels, labels_free)
