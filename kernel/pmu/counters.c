/*
 * A member's running time is below its enabled time only if it was kept off the PMU.
 *
 * For CPUs, both are what the kernel says. For a task, the running times add up to the time
 * counted, but no enabled time says how much that should be: an event bound to a CPU is "enabled"
 * while its task runs on any other, and loses some of that time when a child exits. So a stopwatch
 * measures it: an event bound to no CPU, which counts nothing and needs no PMU. Software events are
 * never multiplexed, and need none.
 *
 * Members are read one by one. Reading a group at once fails while a task forks or exits, and after
 * its CPU has been offline.
 */
#include "kernel/pmu/counters.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#include "base/clock.h"
#include "base/kernel-release.h"
#include "base/scoped.h"
#include "kernel/pmu/exec-watch.h"
#include "kernel/pmu/tasks.h"
#include "proto/feature-bits.h"

/*
 * Before Linux 6.2, a task's software and hardware events keep time apart, and so drift a little
 * at each context switch. A shortfall below this share of the stopwatch is taken for that.
 */
#define STOPWATCH_DRIFT_DIVISOR 100

struct pmu_counters *pmu_counters_new(size_t capacity)
{
	AUTO(pmu_counters) counters = calloc(1, sizeof(*counters));

	if (!counters)
		return NULL;
	counters->fds = calloc(capacity + 1, sizeof(*counters->fds));
	counters->roles = calloc(capacity + 1, sizeof(*counters->roles));
	return counters->fds && counters->roles ? TAKE(counters) : NULL;
}

void pmu_counters_close_from(struct pmu_counters *counters, size_t count)
{
	while (counters->count > count)
		perf_call_close(counters->fds[--counters->count]);
}

void pmu_counters_free(struct pmu_counters *counters)
{
	exec_watch_free(counters->watch);
	pmu_counters_close_from(counters, 0);
	free(counters->fds);
	free(counters->roles);
	free(counters);
}

static bool is_watched(struct pmu_role role)
{
	return role.leads && role.member != PMU_STOPWATCH && role.cpu != PMU_ANY_CPU;
}

int pmu_counters_watch(struct pmu_counters *counters)
{
	if (!counters->watched.pid)
		return 0;
	counters->watch = exec_watch_new();
	if (!counters->watch)
		return -ENOMEM;
	for (size_t i = 0; i < counters->count; i++)
		if (is_watched(counters->roles[i]))
			exec_watch_add(counters->watch, counters->fds[i], counters->roles[i].cpu);
	/* A program that counts itself would count that thread too. */
	if (counters->watched.pid != (uint32_t)getpid())
		exec_watch_start_thread(counters->watch);
	return 0;
}

/* Events write no records while they are stopped or unmapped, but a task that is lost may live. */
static void look_for_set_id_tasks(struct pmu_counters *counters)
{
	pid_t pid = (pid_t)counters->watched.pid;
	struct tasks tasks = { 0 };

	if (pid <= 0 || pid == getpid() || counters->watched.had_set_id)
		return;

	bool has_tasks = counters->layout.scope_type == PMU_SCOPE_PROCESS
				 ? !tasks_find(&tasks, pid)
				 : array_append(&tasks, pid);

	if (has_tasks && tasks_have_set_id(&tasks))
		counters->layout.missed_tasks |= MISSED_SET_ID_TASKS;
	free(tasks.items);
}

unsigned int pmu_counters_missed_tasks(const struct pmu_counters *counters)
{
	return counters->layout.missed_tasks |
	       (counters->watch ? exec_watch_check(counters->watch) : 0);
}

/* The stopwatches come last: they start after the events, and are read and stopped before them. */
int pmu_counters_start(struct pmu_counters *counters)
{
	int err = 0;

	for (size_t i = 0; !err && i < counters->count; i++)
		if (counters->roles[i].leads)
			err = perf_call_ioctl(counters->fds[i], PERF_EVENT_IOC_ENABLE);
	if (!counters->layout.is_started)
		counters->layout.started_at = clock_now(CLOCK_MONOTONIC) - counters->time_before;
	counters->layout.is_started = !err;
	look_for_set_id_tasks(counters);
	return err;
}

int pmu_counters_stop(struct pmu_counters *counters)
{
	int err = 0;

	if (counters->layout.is_started)
		counters->time_before = clock_now(CLOCK_MONOTONIC) - counters->layout.started_at;
	counters->layout.is_started = false;
	for (size_t i = counters->count; !err && i--;)
		if (counters->roles[i].leads)
			err = perf_call_ioctl(counters->fds[i], PERF_EVENT_IOC_DISABLE);
	return err;
}

static void add(struct pmu_sample *sum, struct pmu_sample sample)
{
	sum->value += sample.value;
	sum->enabled += sample.enabled;
	sum->running += sample.running;
}

struct pmu_sample pmu_samples_sum(const struct pmu_sample *samples, size_t count)
{
	struct pmu_sample sum = { 0 };

	for (size_t i = 0; i < count; i++)
		add(&sum, samples[i]);
	return sum;
}

/*
 * The kernel stops a CPU's events for good when it goes offline. A time that lags is only a hint of
 * that, since it is by another clock; one that stands still is proof. But on some machines that
 * clock moves only at the timer's ticks, which may be 10 ms apart.
 */
static bool has_died(int fd, uint32_t cpu, struct pmu_sample sample, uint64_t elapsed)
{
	struct pmu_sample later;
	struct ranges online;

	if (sample.enabled >= elapsed)
		return false;
	for (long pause_ms = 1;; pause_ms *= 2) {
		if (perf_call_read(fd, &later) || later.enabled != sample.enabled)
			return false;
		sysfs_read_cpus("online", &online);
		if (pause_ms > 32 || !ranges_have(&online, cpu))
			return true;
		nanosleep(&(struct timespec){ .tv_nsec = pause_ms * NS_PER_MS }, NULL);
	}
}

static int find_missed_cpu(const struct pmu_layout *layout, const struct ranges *dead)
{
	struct ranges online;

	if (pmu_scope_is_task(layout->scope_type) || !layout->is_started)
		return -1;
	sysfs_read_cpus("online", &online);
	for (uint32_t cpu = 0, end = ranges_end(&online); cpu < end; cpu++) {
		bool is_new = layout->follows_cpus && !ranges_have(&layout->cpus, cpu);

		if (ranges_have(&online, cpu) && (is_new || ranges_have(dead, cpu)))
			return (int)cpu;
	}
	return -1;
}

static void settle_task_times(struct pmu_sample *row, size_t cpu_count, uint64_t stopwatch)
{
	uint64_t running = pmu_samples_sum(row, cpu_count).running;

	for (size_t cpu = 0; cpu < cpu_count; cpu++)
		row[cpu].enabled = row[cpu].running;
	if (running < stopwatch &&
	    (stopwatch - running > stopwatch / STOPWATCH_DRIFT_DIVISOR || !kernel_is_before("6.2")))
		row[cpu_count].enabled = stopwatch - running;
}

int pmu_counters_read(const struct pmu_counters *counters, struct pmu_sample *samples,
		      int *missed_cpu)
{
	const struct pmu_layout *layout = &counters->layout;
	size_t length = pmu_row_length(layout);
	uint64_t elapsed = layout->is_started ? clock_now(CLOCK_MONOTONIC) - layout->started_at : 0;
	struct ranges dead = { 0 };
	uint64_t stopwatch = 0;

	memset(samples, 0, layout->member_count * length * sizeof(*samples));
	for (size_t i = counters->count; i--;) {
		struct pmu_role role = counters->roles[i];
		struct pmu_sample sample;
		int err = perf_call_read(counters->fds[i], &sample);

		if (err)
			return err;
		if (role.is_canary && has_died(counters->fds[i], role.cpu, sample, elapsed))
			ranges_add(&dead, role.cpu);
		if (counters->watch && is_watched(role) && sample.running)
			exec_watch_note_running(counters->watch, role.cpu);
		if (role.member == PMU_STOPWATCH)
			stopwatch += sample.enabled;
		else if (role.cpu != PMU_ANY_CPU)
			add(&samples[role.member * length + role.cpu % layout->cpu_count], sample);
	}
	for (size_t i = 0; pmu_scope_is_task(layout->scope_type) && i < layout->member_count; i++)
		settle_task_times(&samples[i * length], layout->cpu_count, stopwatch);
	*missed_cpu = find_missed_cpu(layout, &dead);
	return 0;
}

/* A state is this, a role for each descriptor, a struct pmu_watched unless release 0.1 wrote it,
 * and whatever a newer release adds. */
struct header {
	uint64_t version; /* its upper half has the features that it requires */
	struct pmu_layout layout;
};

_Static_assert(sizeof(struct header) == 1064 && sizeof(struct pmu_role) == 4,
	       "another layout needs a feature bit, and a reader for this one");

uint8_t *pmu_state_write(const struct pmu_counters *counters, size_t *size)
{
	struct header header = { PROTOCOL_VERSION, counters->layout };
	size_t roles_size = counters->count * sizeof(struct pmu_role);

	*size = sizeof(header) + roles_size + sizeof(counters->watched);

	uint8_t *bytes = malloc(*size);

	if (!bytes)
		return NULL;
	header.layout.missed_tasks = pmu_counters_missed_tasks(counters);
	memcpy(mempcpy(mempcpy(bytes, &header, sizeof(header)), counters->roles, roles_size),
	       &counters->watched, sizeof(counters->watched));
	return bytes;
}

static bool layout_is_valid(const struct pmu_layout *layout)
{
	return layout->scope_type <= PMU_SCOPE_PROCESS && layout->member_count &&
	       layout->member_count <= PMU_GROUP_MAX && layout->cpu_count &&
	       layout->cpu_count <= LIMIT_CPUS;
}

static bool role_is_valid(struct pmu_role role, const struct pmu_layout *layout)
{
	if (role.member >= layout->member_count && role.member != PMU_STOPWATCH)
		return false;
	if (role.cpu == PMU_ANY_CPU)
		return !role.is_canary;
	return role.cpu >= 0 && role.cpu < LIMIT_CPUS;
}

/* Without its descriptors. */
static int parse_state(const uint8_t *bytes, size_t size, size_t fd_count,
		       struct pmu_counters **out)
{
	struct header header;

	if (size < sizeof(header))
		return -EBADMSG;
	memcpy(&header, bytes, sizeof(header));
	if ((uint32_t)header.version < PROTOCOL_VERSION ||
	    !features_cover(HANDOVER_FEATURES, header.version >> 32))
		return -EPROTONOSUPPORT;
	if (!layout_is_valid(&header.layout) || !fd_count ||
	    size - sizeof(header) < fd_count * sizeof(struct pmu_role))
		return -EBADMSG;

	AUTO(pmu_counters) counters = pmu_counters_new(fd_count);

	if (!counters)
		return -ENOMEM;
	counters->layout = header.layout;
	memcpy(counters->roles, bytes + sizeof(header), fd_count * sizeof(struct pmu_role));
	for (size_t i = 0; i < fd_count; i++)
		if (!role_is_valid(counters->roles[i], &header.layout))
			return -EBADMSG;

	size_t watched_at = sizeof(header) + fd_count * sizeof(struct pmu_role);

	if (size - watched_at >= sizeof(counters->watched))
		memcpy(&counters->watched, bytes + watched_at, sizeof(counters->watched));
	*out = TAKE(counters);
	return 0;
}

/* While no ring was mapped, a task may have come, been dropped and gone. */
static bool may_have_lost_task_unseen(const struct pmu_counters *counters)
{
	return counters->watch && exec_watch_has_gap(counters->watch) &&
	       tasks_digest_departures((pid_t)counters->watched.pid) !=
		       counters->watched.departures;
}

int pmu_state_read(const uint8_t *bytes, size_t size, int *fds, size_t fd_count,
		   struct pmu_counters **out)
{
	struct pmu_counters *counters;
	int err = parse_state(bytes, size, fd_count, &counters);

	if (err)
		return err;
	for (; counters->count < fd_count; counters->count++)
		counters->fds[counters->count] = take_fd(&fds[counters->count]);
	if (pmu_counters_watch(counters) || may_have_lost_task_unseen(counters))
		counters->layout.missed_tasks |= MISSED_UNWATCHED_TASKS;
	look_for_set_id_tasks(counters);
	if (counters->watch)
		exec_watch_note(counters->watch, counters->layout.missed_tasks);
	*out = counters;
	return 0;
}

struct exec_watch *pmu_state_keep_records(const uint8_t *bytes, size_t size, const int *fds,
					  size_t fd_count)
{
	AUTO(pmu_counters) counters = NULL;

	if (parse_state(bytes, size, fd_count, &counters) || !counters->watched.pid)
		return NULL;

	struct exec_watch *watch = exec_watch_new_keeper();

	for (size_t i = 0; watch && i < fd_count; i++)
		if (is_watched(counters->roles[i]))
			exec_watch_add(watch, fds[i], counters->roles[i].cpu);
	return watch;
}
