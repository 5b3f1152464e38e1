#include "tests/bench/work.h"

#include <stdint.h>
#include <tally/event.h>

#include "proto/bounds.h"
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

#ifdef TALLY_HAS_RSEQ_
/* The least that any per-CPU add has to do: no look at the rules, no bound, no tidying up. */
static inline void bare_rseq_add(long rseq)
{
	static _Alignas(128) int64_t cells[LIMIT_CPUS + 2][16];

	__asm__ volatile(".pushsection .data.rel.ro, \"aw\"\n"
			 ".balign 32\n"
			 "3: .quad 0, 1f, 2f - 1f, 4f\n"
			 ".popsection\n"
			 "0: lea 3b(%%rip), %%rax\n"
			 "mov %%rax, %%fs:8(%0)\n"
			 "1: movslq %%fs:4(%0), %%rax\n"
			 "shl $7, %%rax\n"
			 "addq $1, (%1, %%rax)\n"
			 "2:\n"
			 ".pushsection .text.unlikely, \"ax\"\n"
			 ".long 0x53053053\n"
			 "4: jmp 0b\n"
			 ".popsection"
			 :
			 : "r"(rseq), "r"(&cells[2]) /* without rseq, the CPU is -1 or -2 */
			 : "rax", "cc");
}

LOOP(rseq_floor, bare_rseq_add(tally_find_rseq_()))
#endif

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
#ifdef TALLY_HAS_RSEQ_
	{ .title = "Floor: a bare rseq add", .loop = rseq_floor },
#endif
};

const size_t work_count = ARRAY_LENGTH(works);
