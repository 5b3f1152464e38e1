#include "libctl/event/context.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/kcmp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libctl/event/attach.h"
#include "libctl/event/image.h"
#include "libctl/event/place.h"
#include "libctl/event/thread-labels.h"
#include "libctl/event/vdso.h"

/*
 * Names may be read for about 1% of a CPU's time, so a read is paid for with this many nanoseconds
 * of the clock. A thread asks for its own name, and needs a file of /proc for another's.
 */
#define COST_OF_OWN_NAME 100000
#define COST_OF_OTHER_NAME 1000000
#define MOST_SAVED INT64_C(3000000000)

/* Raw system calls, since libc's may be interposed. A 32-bit machine's plain ones give 16 bits. */
#ifdef SYS_getuid32
#define CALL_GETUID SYS_getuid32
#define CALL_GETGID SYS_getgid32
#else
#define CALL_GETUID SYS_getuid
#define CALL_GETGID SYS_getgid
#endif

IN_DATA struct context_cache *context_cache;
IN_DATA ptrdiff_t context_thread_offset;

static const uint64_t no_time[2];
const uint64_t *context_coarse_time = no_time;

/* glibc describes the member to debuggers, by its bits, its elements and its offset. */
__attribute__((constructor)) static void find_thread_offset(void)
{
	int saved_errno = errno;
	const uint32_t *member = dlsym(RTLD_DEFAULT, "_thread_db_pthread_tid");

	if (!member)
		dlerror();
	else if (member[0] == 32)
		context_thread_offset =
			(const char *)pthread_self() + member[2] - context_thread_base();
	errno = saved_errno;
}

/* Only such a child, or that of a raw clone(), has another's ID where glibc keeps its own. */
bool context_is_vfork_child(void)
{
	long thread = context_thread_offset ? syscall(SYS_gettid) : 0;

	return thread && (uint32_t)thread != context_supposed_thread() &&
	       thread == syscall(SYS_getpid) &&
	       syscall(SYS_kcmp, thread, syscall(SYS_getppid), KCMP_VM, 0, 0) == 0;
}

union name {
	char text[CONTEXT_PROCNAME_SIZE];
	uint64_t words[NAME_WORDS];
};

struct ids {
	uint32_t process;
	uint32_t thread;
	bool were_cached; /* not for a thread's first event, which reads its names afresh */
};

static struct ids read_ids(struct context_cache *cache)
{
	uint32_t supposed = context_supposed_thread();

	if (cache && context_is_confirmed(cache, supposed))
		return (struct ids){ PEEK(cache->process), supposed, true };

	struct ids ids = { syscall(SYS_getpid), syscall(SYS_gettid), false };

	/* The child of vfork() fails this, and so leaves its parent's memory alone. */
	if (cache && ids.thread == supposed) {
		STORE(cache->process, ids.process);
		STORE(cache->confirmed[supposed % CONFIRMED_THREADS], supposed | CONFIRMED);
	}
	return ids;
}

/*
 * Nobody waits here: a name that another is writing is as fresh as this one. True if events may
 * have been given the name before it.
 */
static bool remember(struct cached_name *cached, const union name *name, uint32_t thread,
		     int64_t tick, int64_t cost)
{
	uint32_t version = PEEK(cached->version) & ~1U;

	if (!__sync_bool_compare_and_swap(&cached->version, version, version + 1))
		return false;

	bool is_renamed =
		version && cached->thread == thread &&
		(cached->words[0] != name->words[0] || cached->words[1] != name->words[1]);
	bool was_in_use = cached->tick;

	/* What is renamed once may well be again, as a worker is for each job. */
	if (is_renamed || cached->paid_until < tick - MOST_SAVED)
		cached->paid_until = tick - MOST_SAVED;
	if (cached->paid_until <= tick)
		cached->paid_until += cost;
	for (size_t i = 0; i < NAME_WORDS; i++)
		STORE(cached->words[i], name->words[i]);
	STORE(cached->thread, thread);
	STORE(cached->tick, cached->paid_until > tick ? tick : 0);
	STORE(cached->version, version + 2);
	return is_renamed && was_in_use;
}

static void read_own_name(union name *name)
{
	*name = (union name){ 0 };
	syscall(SYS_prctl, PR_GET_NAME, name->text);
}

static void read_thread_name(struct context_cache *cache, union name *name, uint32_t thread,
			     int64_t tick)
{
	read_own_name(name);
	if (cache && remember(&cache->thread_names[thread % THREAD_NAMES], name, thread, tick,
			      COST_OF_OWN_NAME))
		attach_report_stale(1U << CONTEXT_THREAD);
}

/* For a thread that cannot read /proc, or may not try: what the last one that could has seen. */
static void recall_process_name(const struct context_cache *cache, union name *name)
{
	if (!cache || !LOAD(cache->process_name.version)) {
		read_own_name(name);
		return;
	}
	for (size_t i = 0; i < NAME_WORDS; i++)
		name->words[i] = PEEK(cache->process_name.words[i]);
}

static void read_process_name(struct context_cache *cache, union name *name, bool is_first_thread,
			      int64_t tick)
{
	*name = (union name){ 0 };
	if (is_first_thread)
		read_own_name(name);
	else if (image_is_frozen() || !host_read_first_thread_name(name->text))
		recall_process_name(cache, name);
	if (cache && remember(&cache->process_name, name, 0, tick,
			      is_first_thread ? COST_OF_OWN_NAME : COST_OF_OTHER_NAME))
		attach_report_stale(1U << CONTEXT_PROCNAME);
}

static void set_name(union tally_value *values, enum context_field field, const union name *name)
{
	union tally_value *words = values + context_name_place(field);

	values[field].as_string = (const char *)words;
	for (size_t i = 0; i < NAME_WORDS; i++)
		words[i].as_unsigned = name->words[i];
}

/* For a process that is busy enough to use a cached name. */
static void find_coarse_time(void)
{
	static IN_DATA bool has_searched;

	if (PEEK(has_searched) || image_is_frozen() ||
	    __atomic_exchange_n(&has_searched, true, __ATOMIC_RELAXED))
		return;
	STORE(context_coarse_time, vdso_find_coarse_time() ?: no_time);
}

static void fetch_name(struct context_cache *cache, union tally_value *values,
		       enum context_field field, struct ids ids)
{
	struct timespec now = host_coarse_time();
	int64_t tick = context_tick_of(now.tv_sec, now.tv_nsec);
	union name name;

	if (cache && ids.were_cached &&
	    context_recall(values, field,
			   field == CONTEXT_THREAD ? &cache->thread_names[ids.thread % THREAD_NAMES]
						   : &cache->process_name,
			   ids.thread, tick)) {
		find_coarse_time();
		return;
	}
	if (field == CONTEXT_THREAD)
		read_thread_name(cache, &name, ids.thread, tick);
	else
		read_process_name(cache, &name, ids.thread == ids.process, tick);
	set_name(values, field, &name);
}

void context_fetch(union tally_value values[CONTEXT_VALUES], uint32_t mask)
{
	struct context_cache *cache = LOAD(context_cache);
	int saved_errno = errno;

	if (mask & (CONTEXT_IDS | CONTEXT_NAMES)) {
		struct ids ids = read_ids(cache);

		values[CONTEXT_VPID].as_signed = ids.process;
		values[CONTEXT_VTID].as_signed = ids.thread;
		if (mask & 1U << CONTEXT_PROCNAME)
			fetch_name(cache, values, CONTEXT_PROCNAME, ids);
		if (mask & 1U << CONTEXT_THREAD)
			fetch_name(cache, values, CONTEXT_THREAD, ids);
	}
	if (mask & PLACE_CONTEXTS)
		place_fetch(values, mask);
	if (mask & 1U << CONTEXT_APP)
		values[CONTEXT_APP].as_string = (const char *)thread_labels_current();
	if (mask & 1U << CONTEXT_VUID)
		values[CONTEXT_VUID].as_signed = (uid_t)syscall(CALL_GETUID);
	if (mask & 1U << CONTEXT_VGID)
		values[CONTEXT_VGID].as_signed = (gid_t)syscall(CALL_GETGID);
	if (mask & 1U << CONTEXT_CPU_ID)
		values[CONTEXT_CPU_ID].as_signed = host_cpu();
	errno = saved_errno;
}

void context_check_cache(void)
{
	struct context_cache *cache = LOAD(context_cache);
	uint32_t thread = context_supposed_thread();
	int saved_errno = errno;
	union name name;

	if (cache && context_is_confirmed(cache, thread)) {
		const struct cached_name *own = &cache->thread_names[thread % THREAD_NAMES];

		if (LOAD(cache->process_name.tick))
			read_process_name(cache, &name, thread == cache->process,
					  LOAD(cache->process_name.tick));
		if (LOAD(own->tick) && LOAD(own->thread) == thread)
			read_thread_name(cache, &name, thread, LOAD(own->tick));
	}
	place_check_cache();
	errno = saved_errno;
}

void context_prepare(uint32_t mask)
{
	union tally_value values[CONTEXT_VALUES];

	if (!(mask & (CONTEXT_IDS | CONTEXT_NAMES)))
		return;
	if (!context_cache)
		STORE(context_cache, host_map_cache(sizeof(*context_cache), true));
	/* While /proc is still in reach. */
	context_fetch(values, mask & 1U << CONTEXT_PROCNAME);
}
