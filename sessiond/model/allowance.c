#include "sessiond/model/allowance.h"

#include <errno.h>
#include <time.h>

#define MATCHES_PER_CHECK 64

static uint64_t nanoseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

uint64_t processor_time_now(void)
{
	return nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}

struct allowance allowance_begin(struct account *account)
{
	return (struct allowance){ .account = account, .began_at = processor_time_now() };
}

int allowance_spend(struct allowance *allowance, uint64_t matches)
{
	if (allowance->is_spent)
		return -EDQUOT;
	allowance->unchecked += matches;
	if (allowance->unchecked < MATCHES_PER_CHECK || !allowance->account)
		return 0;
	allowance->unchecked = 0;

	/* Processor time takes a system call, so it is only read when the cheap clock has moved. */
	uint64_t tick = nanoseconds(CLOCK_MONOTONIC_COARSE);

	if (tick == allowance->tick)
		return 0;
	allowance->tick = tick;

	uint64_t spent = (processor_time_now() - allowance->began_at) / 1000000;

	if (spent < account_limit(allowance->account, RESOURCE_PLAN_TIME))
		return 0;
	allowance->is_spent = true;
	return quota_deny(allowance->account, RESOURCE_PLAN_TIME, spent, 1);
}
