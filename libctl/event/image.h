/*
 * The image is what the library knows about this run of this program, from one fork or exec to the
 * next. The kernel zeroes it in a child, whichever way that was forked, so zero has to mean "never
 * attached, and unlocked". Where a sandbox refuses that, a handler for fork() does it, and a child
 * that is made in any other way goes on with its parent's image.
 *
 * Everything that changes it, or a site, holds the attach lock. Events read without one.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tally/site.h>

#include "libctl/event/mapping.h"
#include "libctl/event/missed.h"
#include "libctl/event/plan-store.h"
#include "libctl/event/readers.h"
#include "libctl/event/retired.h"

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

/* At least the largest page that the architecture has. */
#if defined(__x86_64__) || defined(__i386__)
#define TALLY_PAGE_SIZE_ 4096
#else
#define TALLY_PAGE_SIZE_ 65536
#endif

/* The pages that sites read. */
struct tally_pages {
	/* The daemon's generation file is mapped over this page. */
	uint64_t generation __attribute__((aligned(TALLY_PAGE_SIZE_)));
	/* The kernel zeroes this page in a child, so no inline add passes until it attaches. */
	uint32_t cpu_limit __attribute__((aligned(TALLY_PAGE_SIZE_)));
};

extern struct tally_pages tally_pages __attribute__((visibility("hidden")));

static inline const uint32_t *low_half_of(const uint64_t *word)
{
	return (const uint32_t *)word + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

/* What a module's sites compare their stamps with, once it has a plan. */
static inline const uint32_t *image_generation(void)
{
	return low_half_of(&tally_pages.generation);
}

struct image_state {
	/*
	 * Each attach starts an epoch, and marks the modules that it binds with it. Epochs only
	 * rise, also through fork, so a module from before first_epoch points to nothing of ours.
	 * Both are 0 without a plan.
	 */
	uintptr_t epoch;
	uintptr_t first_epoch;
	_Alignas(8) uint64_t generation;

	/*
	 * After a failure, nobody tries again before retry_at unless the generation moves on. With
	 * no daemon, it is the next second that they wait for.
	 */
	_Alignas(8) int64_t retry_at;
	_Alignas(8) int64_t failed_second;
	_Alignas(8) uint64_t failed_generation;
	int retry_delay_ms;
	bool no_daemon;
	uint32_t stale_contexts; /* that the daemon has yet to hear of */
	bool over_quota;
	struct missed missed;

	/* As in Request in proto/attach.proto. */
	bool shares_gauges;
	bool ran_without_plan;
	uint64_t gauges;

	uint64_t cgroup_digest; /* as in the last Reply */

	bool notes_exit;         /* in some mapping */
	const bool *is_original; /* once frozen: false in a child */

	bool has_lacked_windows; /* so a record that is out of reach need not be corrupt */

	/* See child.h. */
	bool children_are_current;
	bool has_kept;
	struct kept_samples *kept_samples;

	/* See plan_store_allocate_addition(). */
	bool takes_additions;
	struct plan *additions;
	size_t additions_size; /* that is used */

	/* See hints.c. */
	bool is_learning;
	uint32_t uncached_events;

	uint32_t lock;
	uint32_t in_event_count; /* of threads that have the lock, or want it, and an old binding */
	_Alignas(8) uint64_t token;
	struct readers readers;
	struct retired retired;
	struct list pair_tables;
	_Alignas(8) char scratch[2048];
	struct plan_store plans;
	struct mappings mappings;
};

/* The image goes on from the public page that the kernel wipes, and so needs none of its own. */
extern struct image_pages {
	_Alignas(TALLY_PAGE_SIZE_) char public[offsetof(struct tally_pages, cpu_limit) + 64];
	struct image_state state;
} image_pages __attribute__((visibility("hidden")));

#define image (image_pages.state)

struct image_lock {
	sigset_t saved_signals;
	int saved_errno;
	bool is_in_event;
};

/*
 * Blocks signals, so that no handler waits for its own thread. Fails if this thread has the lock
 * all the same, as in a handler for a fault, or if a child could not be told from its parent.
 * Unlocking restores errno.
 */
bool image_lock(struct image_lock *lock);
void image_unlock(const struct image_lock *lock);

/* For a thread that has read a binding, and goes on with it afterwards. */
bool image_lock_in_event(struct image_lock *lock);

/* Has fork() wipe in a child what the kernel has refused to. False if that fails too. */
bool image_watch_forks(void);

/* For memory that only the image and the plans lead to. */
void image_hide_from_children(void *start, size_t size);

bool image_is_locked_by_caller(void);

/* False until somebody takes the lock. */
bool image_is_in_use(void);

/* From here on children inherit the image, and nobody may lock it. Needs the lock. */
void image_freeze(void);

extern bool image_frozen __attribute__((visibility("hidden")));

static inline bool image_is_frozen(void)
{
	return LOAD(image_frozen);
}

extern bool image_guards_events __attribute__((visibility("hidden")));

/*
 * From here on, in children too, an event makes sure that its plan is this image's, and counts as a
 * reader of it.
 */
static inline void image_guard_events(void)
{
	STORE(image_guards_events, true);
}
