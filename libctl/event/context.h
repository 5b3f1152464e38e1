/*
 * The context fields of an event, such as $ctx.vpid. A system call costs as much as twenty events,
 * so each is cached for as long as something shows that it has not changed.
 *
 *   vpid             In memory that the kernel wipes in a child, however that was forked.
 *   vtid             Where glibc keeps it, once the kernel has confirmed it in this process.
 *   vuid, vgid       Never: nothing shows that they have changed.
 *   procname, thread Nothing shows a new name either. So a name is read afresh for every event,
 *                    up to some 1% of a CPU's time. Beyond, it lasts until the clock's next tick,
 *                    and the daemon is told if it has changed by then.
 *
 * None of this is thread-local storage, which a static program cannot give a library that it loads.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "libctl/event/host.h"
#include "libctl/event/sequence.h"
#include "rules/field.h"

#define NAME_WORDS (CONTEXT_PROCNAME_SIZE / sizeof(uint64_t))

/* An event's context is its fields, and then the text of its two names, padded with zeros. */
#define CONTEXT_VALUES (CONTEXT_COUNT + 2 * NAME_WORDS)

static inline size_t context_name_place(enum context_field field)
{
	return CONTEXT_COUNT + (field == CONTEXT_PROCNAME ? 0 : NAME_WORDS);
}

struct cached_name {
	_Alignas(64) uint64_t words[NAME_WORDS];
	uint32_t version; /* odd while it is being written */
	uint32_t thread;  /* whose it is; 0 for the process's */
	int64_t tick;     /* in which it may be used, if any */
	int64_t paid_until;
};

#define CONFIRMED_THREADS 4096
#define CONFIRMED (1u << 31)
#define THREAD_NAMES 256

struct context_cache {
	struct cached_name process_name;
	uint32_t process;

	/* These two are by thread ID, modulo their lengths. */
	uint32_t confirmed[CONFIRMED_THREADS];
	struct cached_name thread_names[THREAD_NAMES];
};

/* NULL until a plan needs it, and if a child could inherit it. */
extern struct context_cache *context_cache __attribute__((visibility("hidden")));

/* From context_thread_base() to the thread's ID. If that is unknown, no ID is ever confirmed. */
extern ptrdiff_t context_thread_offset __attribute__((visibility("hidden")));

/* As vdso.h finds it, once some name is cached; until then, zeros. */
extern const uint64_t *context_coarse_time __attribute__((visibility("hidden")));

/* For a plan that reads the fields with a bit in @mask. Needs the attach lock. */
void context_prepare(uint32_t mask);

/* Fills in those of @values that have a bit in @mask. Keeps errno. */
void context_fetch(union tally_value values[CONTEXT_VALUES], uint32_t mask);

/* For when no further event may come to find that a cached value has changed. Keeps errno. */
void context_check_cache(void);

/* Whether the caller runs in its parent's memory. False where a sandbox refuses kcmp(). */
bool context_is_vfork_child(void);

HOT const char *context_thread_base(void)
{
#ifdef HAS_SEQUENCES
	return __builtin_thread_pointer();
#else
	return (const char *)pthread_self();
#endif
}

/* After a raw clone(), it is still the parent's. */
HOT uint32_t context_supposed_thread(void)
{
	return PEEK(*(const uint32_t *)(context_thread_base() + context_thread_offset));
}

HOT bool context_is_confirmed(const struct context_cache *cache, uint32_t thread)
{
	return __atomic_load_n(&cache->confirmed[thread % CONFIRMED_THREADS], __ATOMIC_ACQUIRE) ==
	       (thread | CONFIRMED);
}

/* A tick is the coarse clock in nanoseconds, plus 1. */
HOT int64_t context_tick_of(uint64_t seconds, uint64_t nanoseconds)
{
	return (int64_t)(seconds * 1000000000 + nanoseconds + 1);
}

/* If this is torn, or the words are not the clock's, it matches no name, and the clock is asked. */
HOT int64_t context_supposed_tick(void)
{
	const uint64_t *time = PEEK(context_coarse_time);

	return context_tick_of(PEEK(time[0]), PEEK(time[1]));
}

HOT bool context_recall(union tally_value *values, enum context_field field,
			const struct cached_name *cached, uint32_t thread, int64_t tick)
{
	union tally_value *name = values + context_name_place(field);
	uint32_t version = __atomic_load_n(&cached->version, __ATOMIC_ACQUIRE);

	if (UNLIKELY(PEEK(cached->tick) != tick) ||
	    (field == CONTEXT_THREAD && UNLIKELY(PEEK(cached->thread) != thread)))
		return false;
	values[field].as_string = (const char *)name;
	name[0].as_unsigned = __atomic_load_n(&cached->words[0], __ATOMIC_ACQUIRE);
	name[1].as_unsigned = __atomic_load_n(&cached->words[1], __ATOMIC_ACQUIRE);
	return LIKELY(PEEK(cached->version) == (version & ~1U));
}

_Static_assert(NAME_WORDS == 2, "as context_recall() and the ops take it");

#define CONTEXT_IDS (1U << CONTEXT_VPID | 1U << CONTEXT_VTID)
#define CONTEXT_NAMES (1U << CONTEXT_PROCNAME | 1U << CONTEXT_THREAD)

/* As context_fetch(), and quicker for what is cached. */
HOT void context_read(union tally_value values[CONTEXT_VALUES], uint32_t mask)
{
	int64_t tick = mask & CONTEXT_NAMES ? context_supposed_tick() : 0;
	const struct context_cache *cache = PEEK(context_cache);
	uint32_t thread = context_supposed_thread();

	if (LIKELY(cache) && LIKELY(context_is_confirmed(cache, thread))) {
		if (mask & CONTEXT_IDS) {
			values[CONTEXT_VPID].as_signed = PEEK(cache->process);
			values[CONTEXT_VTID].as_signed = thread;
			mask &= ~CONTEXT_IDS;
		}
		if (mask & 1U << CONTEXT_PROCNAME &&
		    context_recall(values, CONTEXT_PROCNAME, &cache->process_name, 0, tick))
			mask &= ~(1U << CONTEXT_PROCNAME);
		if (mask & 1U << CONTEXT_THREAD &&
		    context_recall(values, CONTEXT_THREAD,
				   &cache->thread_names[thread % THREAD_NAMES], thread, tick))
			mask &= ~(1U << CONTEXT_THREAD);
	}
	if (UNLIKELY(mask))
		context_fetch(values, mask);
}
