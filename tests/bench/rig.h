/* A private daemon with one channel for each kind of work. Any failure here exits. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "tests/bench/work.h"

struct rig {
	char directory[32];
	pid_t daemon;
	int lifeline;
	struct tally *handle;
};

/* Points this process at a run directory that has no daemon yet. */
void rig_prepare(struct rig *rig);
void rig_start(struct rig *rig);
void rig_stop(struct rig *rig);

/* How many events the daemon has for @work. */
int64_t rig_total(const struct rig *rig, const struct work *work);
