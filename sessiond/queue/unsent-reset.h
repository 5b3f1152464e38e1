/*
 * A reset is journalled before its values are sent, so that they are never shown twice. Until the
 * client's socket has all of them, the journal also has a gap in their place, so that they are
 * never lost in silence.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/registry.h"

struct unsent_reset {
	ARRAY(uint64_t) channels;
};

/* 0 or -ENOMEM. After that, adding so many channels cannot fail. */
int unsent_reset_reserve(struct unsent_reset *reset, size_t count);
void unsent_reset_add(struct unsent_reset *reset, struct channel *channel);

/* Leaves @reset empty. If it @is_lost, the gaps stay. */
void unsent_reset_end(struct unsent_reset *reset, const struct registry *registry, bool is_lost);
