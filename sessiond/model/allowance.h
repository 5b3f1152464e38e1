/*
 * The processor time that one piece of work may take, when its size is a product of things that a
 * user chooses, such as triggers and sites. A busy machine does not use it up.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sessiond/model/quota.h"

/* Zero has no end. */
struct allowance {
	struct account *account;
	uint64_t began_at;
	uint64_t tick;
	uint64_t unchecked;
	bool is_spent;
};

/* Nanoseconds that this thread has run. */
uint64_t processor_time_now(void);

/* Of the account's "plan-time", from now. */
struct allowance allowance_begin(struct account *account);

/* Before work as large as matching @matches patterns. -EDQUOT once the time is up. */
int allowance_spend(struct allowance *allowance, uint64_t matches);
