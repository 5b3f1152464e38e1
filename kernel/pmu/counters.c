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

#include <linux/perf_event.h>
#include <string.h>
#include <time.h>

#include "base/scoped.h"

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
	pmu_counters_close_from(counters, 0);
	free(counters->fds);
	free(counters->roles);
	free(counters);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* The stopwatches come last: they start after the events, and are read and stopped before them. */
int pmu_counters_start(struct pmu_counters *counters)
{
	int err = 0;

	for (size_t i = 0; !err && i < counters->count; i++)
		if (counters->roles[i].leads)
			err = perf_call_ioctl(counters->fds[i], PERF_EVENT_IOC_ENABLE);
	if (!counters->layout.is_started)
		counters->layout.started_at = now() - counters->time_before;
	counters->layout.is_started = !err;
	return err;
}

int pmu_counters_stop(struct pmu_counters *counters)
{
	int err = 0;

	if (counters->layout.is_started)
		counters->time_before = now() - counters->layout.started_at;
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
 * that, since it is by another clock; one that stands still is proof.
 */
static bool has_died(int fd, struct pmu_sample sample, uint64_t elapsed)
{
	struct pmu_sample later;

	if (sample.enabled >= elapsed)
		return false;
	for (int tries = 0; tries < 3; tries++)
		if (perf_call_read(fd, &later) || later.enabled != sample.enabled)
			return false;
	return true;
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
	if (running < stopwatch - stopwatch / STOPWATCH_DRIFT_DIVISOR)
		row[cpu_count].enabled = stopwatch - running;
}

int pmu_counters_read(const struct pmu_counters *counters, struct pmu_sample *samples,
		      int *missed_cpu)
{
	const struct pmu_layout *layout = &counters->layout;
	size_t length = pmu_row_length(layout);
	uint64_t elapsed = layout->is_started ? now() - layout->started_at : 0;
	struct ranges dead = { 0 };
	uint64_t stopwatch = 0;

	memset(samples, 0, layout->member_count * length * sizeof(*samples));
	for (size_t i = counters->count; i--;) {
		struct pmu_role role = counters->roles[i];
		struct pmu_sample sample;
		int err = perf_call_read(counters->fds[i], &sample);

		if (err)
			return err;
		if (role.is_canary && has_died(counters->fds[i], sample, elapsed))
			ranges_add(&dead, role.cpu);
		if (role.member == PMU_STOPWATCH)
			stopwatch += sample.enabled;
		else if (role.cpu != PMU_ANY_CPU)
			add(&samples[role.member * length + role.cpu], sample);
	}
	for (size_t i = 0; pmu_scope_is_task(layout->scope_type) && i < layout->member_count; i++)
		settle_task_times(&samples[i * length], layout->cpu_count, stopwatch);
	*missed_cpu = find_missed_cpu(layout, &dead);
	return 0;
}
