/*
 * The model is all that the daemon knows: sessions, channels, triggers and processes, listed in a
 * registry. This header makes and destroys one as a whole.
 *
 * Nothing in model/ uses libuv or protobuf, or waits, so unit tests drive it directly. The folders
 * above tell it what happened, and act on what it says.
 */
#pragma once

#include "sessiond/model/registry.h"

void model_init(struct registry *registry, uint32_t cpu_count);

/* Frees every object, and asserts that the quotas balance. */
void model_destroy(struct registry *registry);
