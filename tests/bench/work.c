#include "tests/bench/work.h"

#include <stdint.h>
#include <tally/event.h>

#include "proto/scoped.h"

/* Unrolled, the baseline too, since a turn of the loop would cost more than an idle event. */
#define LOOP(name, ...)                                                                \
	static __attribute__((noinline, aligned(64))) void name(void)                  \
	{                                                                              \
		_Pragma("GCC unroll 8") for (int64_t i = 0; i < EVENTS_PER_ROUND; i++) \
			__VA_ARGS__;                                                   \
	}

static _Thread_local int64_t counter;
static const char *const parities[] = { "even", "odd" };

LOOP(atomic_add, __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED))
LOOP(idle, TALLY_EVENT(bench, idle, TALLY_INT(i, i)))
LOOP(counted, TALLY_EVENT(bench, counted, TALLY_INT(i, i)))
LOOP(integer_filter, TALLY_EVENT(bench, integer_filter, TALLY_INT(i, i)))
LOOP(string_filter, TALLY_EVENT(bench, string_filter, TALLY_STR(parity, parities[i & 1])))
LOOP(string_key, TALLY_EVENT(bench, string_key, TALLY_STR(parity, parities[i & 1])))
LOOP(histogram, TALLY_EVENT(bench, histogram, TALLY_INT(i, i)))

const struct work works[] = {
	{ .title = "One uncontended atomic add", .loop = atomic_add },
	{ .title = "Idle event", .loop = idle, .target = 0.12 },
	{ "Counted event", counted, 0.33, "counted", .counts_one_in = 1 },
	{ "Integer filter, all pass", integer_filter, 1.0, "integer_filter", .filter = "i >= 0",
	  .counts_one_in = 1 },
	{ "String filter, half pass", string_filter, 1.3, "string_filter",
	  .filter = "parity == \"odd\"", .counts_one_in = 2 },
	{ "Key from a short string", string_key, 2.0, "string_key", .by = "parity",
	  .counts_one_in = 1 },
	{ "Histogram sample", histogram, 0, "histogram", .histogram = "i", .counts_one_in = 1 },
};

const size_t work_count = ARRAY_LENGTH(works);
