#include "libctl/event/host.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/directory-tag.h"
#include "libctl/event/image.h"
#include "proto/rundir.h"

#define DEFAULT_ATTACH_TIMEOUT_MS 1000
#define LONGEST_ATTACH_TIMEOUT_MS 3600000

static int attach_timeout = DEFAULT_ATTACH_TIMEOUT_MS;

/* The variable's text, after the working directory if it is relative; unless too long. */
static IN_DATA char rundir[3072];
static IN_DATA size_t variable_start;

static IN_DATA struct rundir_alias alias;
static IN_DATA bool alias_is_current;

/* That of the `tallyctl run` above a process that has lost the variable; or 0. */
static IN_DATA uint64_t tag_of_run;

/* These are too frequent for a raw system call, so they are taken from behind any preload. */
time_t (*host_time)(time_t *copy) = time;
static int (*read_clock)(clockid_t clock, struct timespec *now) = clock_gettime;
static int (*read_cpu)(void) = sched_getcpu;

static const char *host_rundir(void)
{
	const char *named = rundir_from_environment();

	if (named && strcmp(named, rundir + variable_start) != 0) {
		long length = *named == '/' ? 0 : syscall(SYS_getcwd, rundir, sizeof(rundir));

		alias.digest = 0;
		alias_is_current = false;
		variable_start = length > 0 ? length : 0;
		if (variable_start + strlen(named) >= sizeof(rundir)) {
			variable_start = 0;
			rundir[0] = '\0';
			return named;
		}
		if (variable_start)
			rundir[variable_start - 1] = '/';
		memcpy(rundir + variable_start, named, strlen(named) + 1);
	}
	return *rundir ? rundir : RUNDIR_DEFAULT;
}

int host_connect(bool is_report, int timeout_ms)
{
	const char *directory = host_rundir();
	int socket = tag_of_run && !*rundir
			     ? rundir_connect_to_alias(&(struct rundir_alias){ tag_of_run, 0 },
						       timeout_ms)
			     : -ENOENT;

	if (socket >= 0 || socket == -ETIMEDOUT)
		return socket;
	socket = rundir_connect(directory, RUNDIR_ATTACH_SOCKET, timeout_ms);
	/* The next daemon may make the directory anew. */
	alias_is_current =
		socket >= 0 && (alias_is_current || rundir_find_alias(&alias, directory));
	/* The daemon is dead, but its consumer may keep this one for the next. */
	if (socket == -ECONNREFUSED && is_report)
		return rundir_connect(directory, RUNDIR_REPORT_SOCKET, timeout_ms);
	if (!alias.digest || (socket != -ENOENT && socket != -ENOTDIR && socket != -EACCES))
		return socket;

	int other = rundir_connect_to_alias(&alias, timeout_ms);

	return other >= 0 || other == -ETIMEDOUT ? other : socket;
}

bool host_may_make_file(size_t size)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

/* Not strtol(), which a signal handler may not call. */
static int parse_attach_timeout(const char *text)
{
	int number = 0;

	for (; *text >= '0' && *text <= '9' && number <= LONGEST_ATTACH_TIMEOUT_MS; text++)
		number = number * 10 + (*text - '0');
	if (*text || !number || number > LONGEST_ATTACH_TIMEOUT_MS)
		return DEFAULT_ATTACH_TIMEOUT_MS;
	return number;
}

int host_attach_timeout(void)
{
	const char *text = secure_getenv("TALLY_ATTACH_TIMEOUT_MS");

	if (text)
		attach_timeout = parse_attach_timeout(text);
	return attach_timeout;
}

__attribute__((constructor)) static void init_host(void)
{
	int saved_errno = errno;
	void *clock = dlsym(RTLD_NEXT, "clock_gettime");
	void *seconds = dlsym(RTLD_NEXT, "time");
	void *cpu = dlsym(RTLD_NEXT, "sched_getcpu");

	/* A 32-bit build with a 64-bit time_t calls functions of other names. */
	if (clock && seconds && sizeof(time_t) == sizeof(long)) {
		read_clock = clock;
		host_time = seconds;
	}
	if (cpu)
		read_cpu = cpu;
	alias_is_current = rundir_find_alias(&alias, host_rundir());
	if (!rundir_from_environment())
		tag_of_run = directory_tag_inherited();
	host_attach_timeout();
	errno = saved_errno;
}

struct timespec host_coarse_time(void)
{
	struct timespec now;

	read_clock(CLOCK_MONOTONIC_COARSE, &now);
	return now;
}

int64_t host_milliseconds(void)
{
	struct timespec now = host_coarse_time();

	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

uint64_t host_nanoseconds(void)
{
	struct timespec now;

	read_clock(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

uint32_t host_cpu(void)
{
	int saved_errno = errno;
	int cpu = read_cpu();

	errno = saved_errno;
	return cpu < 0 ? 0 : cpu;
}

bool host_read_first_thread_name(char name[CONTEXT_PROCNAME_SIZE])
{
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/comm", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;

	long length = syscall(SYS_read, fd, name, CONTEXT_PROCNAME_SIZE);

	syscall(SYS_close, fd);
	if (length > 0)
		name[length - 1] = '\0'; /* in place of the newline */
	return length > 0;
}

/* The process's name is that of its first thread. */
size_t host_process_name(char name[CONTEXT_PROCNAME_SIZE])
{
	if (syscall(SYS_gettid) == syscall(SYS_getpid) || !host_read_first_thread_name(name))
		syscall(SYS_prctl, PR_GET_NAME, name);
	return strnlen(name, CONTEXT_PROCNAME_SIZE);
}

/* No access at first: after mlockall(MCL_FUTURE), an accessible mapping would be filled at once. */
void *host_map_cache(size_t size, bool needs_wiping)
{
	void *cache =
		mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (cache == MAP_FAILED)
		return NULL;
	munlock(cache, size);
	madvise(cache, size, MADV_NOHUGEPAGE);
	if ((madvise(cache, size, MADV_WIPEONFORK) == 0 || !needs_wiping) &&
	    mprotect(cache, size, PROT_READ | PROT_WRITE) == 0)
		return cache;
	munmap(cache, size);
	return NULL;
}

void *host_map_kept(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

#define CHUNK_SIZE ((size_t)32 * 1024)

struct scratch_chunk {
	struct scratch_chunk *previous;
	size_t size;
	size_t used;
	_Alignas(8) char bytes[];
};

void *scratch_alloc(struct scratch *scratch, size_t size)
{
	struct scratch_chunk *chunk = scratch->chunk;

	if (size > SIZE_MAX / 2)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	if (size <= sizeof(image.scratch) - scratch->used) {
		scratch->used += size;
		return memset(image.scratch + scratch->used - size, 0, size);
	}
	if (!chunk || size > chunk->size - sizeof(*chunk) - chunk->used) {
		chunk = mmap(NULL, size + CHUNK_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (chunk == MAP_FAILED)
			return NULL;
		chunk->previous = scratch->chunk;
		chunk->size = size + CHUNK_SIZE;
		scratch->chunk = chunk;
	}
	chunk->used += size;
	return chunk->bytes + chunk->used - size;
}

void scratch_release(struct scratch *scratch)
{
	while (scratch->chunk) {
		struct scratch_chunk *chunk = scratch->chunk;

		scratch->chunk = chunk->previous;
		munmap(chunk, chunk->size);
	}
}

void *list_append(struct list *list, size_t item_size)
{
	size_t used = list->count * item_size;

	if (used + item_size > list->size) {
		size_t size = list->size ? 2 * list->size : (size_t)getpagesize();
		void *items = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				   -1, 0);

		if (items == MAP_FAILED)
			return NULL;
		image_hide_from_children(items, size);
		if (list->size) {
			memcpy(items, list->items, used);
			munmap(list->items, list->size);
		}
		list->items = items;
		list->size = size;
	}
	list->count++;
	return (char *)list->items + used;
}
