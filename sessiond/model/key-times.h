/* How long the kernel counters behind a key have run, and what that says about its value. */
#pragma once

#include "sessiond/model/key.h"

/* Moves the times out of a kernel channel's @values, which are normal, and into its keys. */
void keys_take_times(struct keys *keys, cells_t *values);

static inline bool key_is_multiplexed(const struct key *key)
{
	return key->times.running < key->times.enabled;
}

/* Whether its value means anything. */
static inline bool key_has_run(const struct key *key)
{
	return key->has_counted && (key->times.running || !key->times.enabled);
}

/* The whole note of a key that is multiplexed, for the caller to free. NULL if out of memory. */
char *key_describe_times(const struct key *key);
