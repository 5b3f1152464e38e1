/*
 * Gives memory back to the system after much of the state has left or been replaced. Keys are
 * small, so the C library would keep their pages for as long as anything lies above them in the
 * heap.
 */
#pragma once

#include <uv.h>

#include "sessiond/model/quota.h"

struct trimmer {
	const struct quotas *quotas;
	uint64_t size;  /* of the state, at the last check */
	uint64_t freed; /* all that it has shrunk by since the last trim */
	uv_timer_t timer;
};

void trimmer_init(struct trimmer *trimmer, uv_loop_t *loop, const struct quotas *quotas);

/* At the end of each turn of the loop. */
void trimmer_check(struct trimmer *trimmer);
