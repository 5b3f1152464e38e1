#include "libctl/event/place.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/text.h"
#include "libctl/event/attach.h"
#include "libctl/event/context.h"
#include "libctl/event/image.h"

/* A read is paid for with this many nanoseconds of the clock, as in context.c. */
#define COST_OF_CGROUP 2000000
#define MOST_SAVED INT64_C(3000000000)

/* A longer path is cut to this, which no key can hold either. */
#define PATH_SIZE (LIMIT_KEY_LENGTH + 1)

/* An event may still use an earlier cgroup, so each new one takes the next of these places. */
#define CGROUP_PLACES 8

struct cgroup {
	char path[PATH_SIZE];
	char service[PATH_SIZE];
};

/* Children inherit it. */
static IN_DATA struct place {
	const struct cgroup *cgroup;
	_Alignas(8) int64_t tick; /* in which that may be used, if any */
	int64_t paid_until;
	uint32_t move_count;
	char exe[PATH_SIZE];
	char namespace_root[PATH_SIZE]; /* "" for the machine's */
	struct cgroup cgroups[CGROUP_PLACES];
} * place;

static void set_cgroup(const char *path)
{
	if (place->cgroup && strcmp(LOAD(place->cgroup)->path, path) == 0)
		return;

	struct cgroup *cgroup =
		&place->cgroups[__atomic_fetch_add(&place->move_count, 1, __ATOMIC_RELAXED) %
				CGROUP_PLACES];

	/* The innermost part that names a unit with processes. */
	memcpy(cgroup->service, path, strlen(path) + 1);
	for (char *slash; (slash = strrchr(cgroup->service, '/')); *slash = '\0') {
		if (ends_with(slash, ".service") || ends_with(slash, ".scope")) {
			memmove(cgroup->service, slash + 1, strlen(slash));
			break;
		}
	}
	memcpy(cgroup->path, path, strlen(path) + 1);
	STORE(place->cgroup, cgroup);
}

/* Appends to @path the line of cgroup v2, less a final slash. False if there is none. */
static bool read_cgroup(char path[PATH_SIZE])
{
	static const char start[] = "\n0::";
	long fd = image_is_frozen() ? -1
				    : syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/cgroup",
					      O_RDONLY | O_CLOEXEC);
	size_t length = strlen(path);
	size_t matched = 1;
	char bytes[256] = "";
	long size;

	/* That line is the last. */
	while (fd >= 0 && (size = syscall(SYS_read, fd, bytes, sizeof(bytes))) > 0) {
		for (long i = 0; i < size; i++) {
			if (start[matched])
				matched =
					bytes[i] == start[matched] ? matched + 1 : bytes[i] == '\n';
			else if (bytes[i] != '\n' && length < PATH_SIZE - 1)
				path[length++] = bytes[i];
		}
	}
	if (fd >= 0)
		syscall(SYS_close, fd);
	path[length - (length && path[length - 1] == '/')] = '\0';
	return !start[matched];
}

uint64_t place_cgroup_digest(void)
{
	char path[PATH_SIZE] = "";

	return read_cgroup(path) ? digest_bytes(DIGEST_START, path, strlen(path)) : 0;
}

static void find_program(void)
{
	static const char deleted[] = " (deleted)";
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const char *executed = (const char *)getauxval(AT_EXECFN);

	if (syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", place->exe, PATH_SIZE - 1) <= 0 &&
	    executed)
		memcpy(place->exe, executed, strnlen(executed, PATH_SIZE - 1));
	if (ends_with(place->exe, deleted))
		place->exe[strlen(place->exe) - strlen(deleted)] = '\0';
}

void place_prepare(struct bytes cgroup)
{
	char outer[PATH_SIZE] = "/";
	char own[PATH_SIZE] = "";
	struct place *made = place ?: host_map_kept(sizeof(*place));

	if (!made)
		return;
	if (cgroup.size && cgroup.size < PATH_SIZE)
		*(char *)mempcpy(outer, cgroup.data, cgroup.size) = '\0';
	STORE(place, made);
	if (!*place->exe)
		find_program();
	set_cgroup(outer);
	if (!read_cgroup(own) || strcmp(outer, "/") == 0 || !ends_with(outer, own))
		return;
	outer[strlen(outer) - strlen(own)] = '\0';
	memcpy(place->namespace_root, outer, strlen(outer) + 1);
}

/* Threads that race here only pay a little less. */
static __attribute__((noinline)) void refresh(int64_t tick)
{
	int64_t paid_until = __atomic_load_n(&place->paid_until, __ATOMIC_RELAXED);
	const struct cgroup *former = LOAD(place->cgroup);
	bool was_in_use = LOAD(place->tick);
	char path[PATH_SIZE];

	memcpy(path, place->namespace_root, sizeof(path));
	if (read_cgroup(path))
		set_cgroup(*path ? path : "/");

	bool has_moved = LOAD(place->cgroup) != former;

	if (has_moved || paid_until < tick - MOST_SAVED)
		paid_until = tick - MOST_SAVED;
	if (paid_until <= tick)
		paid_until += COST_OF_CGROUP;
	STORE(place->paid_until, paid_until);
	STORE(place->tick, paid_until > tick ? tick : 0);
	if (has_moved && was_in_use)
		attach_report_stale(1U << CONTEXT_CGROUP | 1U << CONTEXT_SERVICE);
}

void place_check_cache(void)
{
	if (LOAD(place) && LOAD(place->tick))
		refresh(LOAD(place->tick));
}

void place_fetch(union tally_value *values, uint32_t mask)
{
	const struct place *known = LOAD(place);

	if (known && mask & PLACE_CONTEXTS & ~(1U << CONTEXT_EXE)) {
		struct timespec now = host_coarse_time();
		int64_t tick = context_tick_of(now.tv_sec, now.tv_nsec);

		if (LOAD(known->tick) != tick)
			refresh(tick);
	}

	const struct cgroup *cgroup = known ? LOAD(known->cgroup) : NULL;

	values[CONTEXT_EXE].as_string = known ? known->exe : NULL;
	values[CONTEXT_CGROUP].as_string = cgroup ? cgroup->path : NULL;
	values[CONTEXT_SERVICE].as_string = cgroup ? cgroup->service : NULL;
}
