/*
 * An alarm is a second, sampling copy of its event, so that the first stays a plain counter. The
 * kernel wakes a reader only through a ring. Mapped read-only, that overwrites itself and never
 * fills, and its head moves at each overflow; nothing reads the records.
 */
#include "libctl/control/pmu/alarm.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/scoped.h"

struct ring {
	int fd;
	struct perf_event_mmap_page *page;
	uint64_t head; /* when it was last armed */
};

struct alarm {
	struct pmu_counters *counters;
	int epoll;
	pid_t owner; /* the child of a fork has no rings, and shares the parent's epoll */
	struct ring *rings;
	size_t ring_count;
};

DEFINE_AUTO(alarm, alarm_free)

/* The header's page, and the fewest pages of data. */
static size_t ring_size(void)
{
	return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static size_t own_ring_count(const struct alarm *alarm)
{
	return alarm->owner == getpid() ? alarm->ring_count : 0;
}

static int add_ring(struct alarm *alarm, int fd)
{
	/* By edges, because the event of a thread that has ended is hung up for good. */
	struct epoll_event interest = { .events = EPOLLIN | EPOLLET };
	void *page = mmap(NULL, ring_size(), PROT_READ, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return -errno;
	alarm->rings[alarm->ring_count++] = (struct ring){ .fd = fd, .page = page };
	return epoll_ctl(alarm->epoll, EPOLL_CTL_ADD, fd, &interest) < 0 ? -errno : 0;
}

int alarm_open(const char *event, const struct pmu_scope *scope, int epoll, struct alarm **out,
	       struct fault *fault)
{
	AUTO(alarm) alarm = calloc(1, sizeof(*alarm));
	AUTO(pmu_group) group = NULL;

	if (!alarm)
		return fault_no_memory(fault);
	*alarm = (struct alarm){ .epoll = epoll, .owner = getpid() };

	int err = pmu_group_new(event, &group, fault);

	if (!err)
		err = pmu_counters_open(group, scope, &alarm->counters, fault);
	if (err)
		return err;
	alarm->rings = calloc(alarm->counters->count, sizeof(*alarm->rings));
	if (!alarm->rings)
		return fault_no_memory(fault);
	for (size_t i = 0; !err && i < alarm->counters->count; i++)
		if (alarm->counters->roles[i].member != PMU_STOPWATCH)
			err = add_ring(alarm, alarm->counters->fds[i]);
	if (err)
		return fault_set(fault, err,
				 "%s: cannot wait for its overflows: %s (raise "
				 "kernel.perf_event_mlock_kb, or RLIMIT_MEMLOCK)",
				 event, strerrordesc_np(-err));
	*out = TAKE(alarm);
	return 0;
}

void alarm_free(struct alarm *alarm)
{
	for (size_t i = own_ring_count(alarm); i--;) {
		epoll_ctl(alarm->epoll, EPOLL_CTL_DEL, alarm->rings[i].fd, NULL);
		munmap(alarm->rings[i].page, ring_size());
	}
	if (alarm->counters)
		pmu_counters_free(alarm->counters);
	free(alarm->rings);
	free(alarm);
}

struct pmu_counters *alarm_counters(const struct alarm *alarm)
{
	return alarm->counters;
}

static uint64_t head_of(const struct ring *ring)
{
	return *(const volatile __u64 *)&ring->page->data_head;
}

bool alarm_has_rung(const struct alarm *alarm)
{
	for (size_t i = own_ring_count(alarm); i--;)
		if (head_of(&alarm->rings[i]) != alarm->rings[i].head)
			return true;
	return false;
}

void alarm_rearm(struct alarm *alarm)
{
	for (size_t i = own_ring_count(alarm); i--;)
		alarm->rings[i].head = head_of(&alarm->rings[i]);
}
