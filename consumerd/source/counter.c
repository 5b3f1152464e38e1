/*
 * A reading's time_running is below its time_enabled only if the PMU was multiplexed.
 *
 * For the whole machine, both are sums over the CPUs. For a process, the running times add up to
 * the time counted, but no enabled time says how much that should be: an event bound to a CPU is
 * "enabled" while its task runs on any other, and loses some of that time when a child exits. So
 * a stopwatch measures it: an event bound to no CPU, which counts nothing and needs no PMU.
 * Software events are never multiplexed, and need none.
 */
#include "consumerd/source/counter.h"

#include "consumerd/source/counter-refusal.h"
#include "consumerd/source/grow.h"
#include "consumerd/source/perf-call.h"
#include "consumerd/source/threads.h"
#include "proto/pmu-event.h"

#define ANY_CPU (-1)
#define ANY_THREAD (-1)

/*
 * Before Linux 6.2, a task's software and hardware events keep time apart, and so drift a little
 * at each context switch. A shortfall below this share of the stopwatch is taken for that.
 */
#define STOPWATCH_DRIFT_DIVISOR 100

struct descriptor {
	int fd;
	int cpu; /* ANY_CPU for a stopwatch */
};

struct counter {
	struct source source;
	bool scoped;
	bool user_only;
	struct descriptor *descriptors; /* by CPU, and then the stopwatches */
	size_t count;
};

/* What read() gives for the read_format used here. */
struct sample {
	uint64_t value;
	uint64_t time_enabled;
	uint64_t time_running;
};

/* What to open. */
struct target {
	const struct counter_options *options;
	const struct pmu_event *event;
	struct threads threads;
};

/* Adds up the descriptors from *@next on that have the same CPU, and moves past them. */
static int read_cpu(const struct counter *counter, size_t *next, struct sample *sum)
{
	int cpu = counter->descriptors[*next].cpu;

	for (; *next < counter->count && counter->descriptors[*next].cpu == cpu; (*next)++) {
		struct sample sample;
		ssize_t size = read(counter->descriptors[*next].fd, &sample, sizeof(sample));

		if (size != sizeof(sample))
			return size < 0 ? -errno : -EIO;
		sum->value += sample.value;
		sum->time_enabled += sample.time_enabled;
		sum->time_running += sample.time_running;
	}
	return 0;
}

static int read_stopwatches(const struct counter *counter, struct sample *sum)
{
	size_t first = counter->count;

	while (first && counter->descriptors[first - 1].cpu == ANY_CPU)
		first--;
	return first < counter->count ? read_cpu(counter, &first, sum) : 0;
}

static uint64_t time_due(uint64_t stopwatch, uint64_t running)
{
	return running >= stopwatch - stopwatch / STOPWATCH_DRIFT_DIVISOR ? running : stopwatch;
}

static int read_counter(struct source *source, Consumer__Reading *reading)
{
	const struct counter *counter = (struct counter *)source;
	struct sample stopwatch = { 0 };
	/* Opened last and read first, so that it never covers more time than the events. */
	int err = read_stopwatches(counter, &stopwatch);

	for (size_t i = 0; !err && i < counter->count && counter->descriptors[i].cpu != ANY_CPU;) {
		uint32_t cpu = counter->descriptors[i].cpu;
		struct sample sum = { 0 };

		err = read_cpu(counter, &i, &sum);
		if (!err)
			err = reading_add_cell(reading, 0, cpu,
					       (struct wide){ .value = (int64_t)sum.value });
		reading->time_enabled += sum.time_enabled;
		reading->time_running += sum.time_running;
	}
	if (counter->scoped)
		reading->time_enabled = time_due(stopwatch.time_enabled, reading->time_running);
	reading->user_only = counter->user_only;
	return err;
}

static void destroy_counter(struct source *source)
{
	struct counter *counter = (struct counter *)source;

	for (size_t i = 0; i < counter->count; i++)
		close(counter->descriptors[i].fd);
	free(counter->descriptors);
	free(counter);
}

static int open_on_cpu(struct counter *counter, const struct target *target,
		       const struct perf_event_attr *attr, int cpu)
{
	for (size_t i = 0; i < target->threads.count; i++) {
		if (GROW(counter->descriptors, counter->count, counter->count + 1))
			return -ENOMEM;
		int fd = perf_call_open(attr, target->threads.ids[i], cpu);

		if (fd >= 0)
			counter->descriptors[counter->count++] = (struct descriptor){ fd, cpu };
		else if (fd != -ESRCH) /* A thread that has ended has nothing more to count. */
			return fd;
	}
	return 0;
}

/* The kernel gives ENODEV for an offline CPU, and EINVAL for one that cannot exist. */
static bool is_absent_cpu(int err, uint32_t cpu)
{
	return err == -ENODEV || (err == -EINVAL && cpu >= perf_call_possible_cpus());
}

static bool needs_stopwatch(const struct target *target)
{
	return target->options->scope_pid && target->event->type != PERF_TYPE_SOFTWARE;
}

static int open_descriptors(struct counter *counter, const struct target *target, bool user_only)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = target->event->type,
		.config = target->event->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.inherit = counter->scoped,
		.disabled = target->options->from_exec,
		.enable_on_exec = target->options->from_exec,
		.exclude_kernel = user_only,
		.exclude_hv = user_only,
	};
	int cause_of_none = counter->scoped ? -ESRCH : -ENODEV;

	for (uint32_t cpu = 0; cpu < target->options->cpu_count; cpu++) {
		int err = open_on_cpu(counter, target, &attr, (int)cpu);

		if (err && !is_absent_cpu(err, cpu))
			return err;
		if (err == -ENODEV)
			cause_of_none = err;
	}
	if (!counter->count)
		return cause_of_none;
	if (!needs_stopwatch(target))
		return 0;
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_DUMMY;
	return open_on_cpu(counter, target, &attr, ANY_CPU);
}

/* The kernel's clocks count all the time that passes, whatever they are told to exclude. */
static bool is_clock(const struct pmu_event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CPU_CLOCK ||
						     event->config == PERF_COUNT_SW_TASK_CLOCK);
}

static int try_open(const struct target *target, bool user_only, struct source **out)
{
	static const struct source_ops ops = { .read = read_counter, .destroy = destroy_counter };
	struct counter *counter = malloc(sizeof(*counter));

	if (!counter)
		return -ENOMEM;
	*counter = (struct counter){
		.source.ops = &ops,
		.scoped = target->options->scope_pid != 0,
		.user_only = user_only && !is_clock(target->event),
	};
	int err = open_descriptors(counter, target, user_only);

	if (err)
		destroy_counter(&counter->source);
	else
		*out = &counter->source;
	return err;
}

static int open_target(struct target *target, struct source **out)
{
	uint32_t pid = target->options->scope_pid;

	if (!target->event || (target->options->from_exec && !pid))
		return -EINVAL;
	/* As a pid_t it would be negative, and -1 means every process. */
	if (pid > INT32_MAX)
		return -ESRCH;
	int err = pid ? threads_add_process(&target->threads, (pid_t)pid)
		      : threads_add(&target->threads, ANY_THREAD);

	if (!err)
		err = try_open(target, false, out);
	if ((err == -EACCES || err == -EPERM) && !target->event->kernel_only)
		err = try_open(target, true, out);
	return err;
}

static size_t descriptors_needed(const struct target *target)
{
	size_t cpus = perf_call_possible_cpus();

	if (!target->threads.count)
		return 0;
	if (cpus > target->options->cpu_count)
		cpus = target->options->cpu_count;
	return (cpus + needs_stopwatch(target)) * target->threads.count;
}

int counter_open(const struct counter_options *options, struct source **out, char **message)
{
	struct target target = { .options = options, .event = pmu_event_find(options->event) };
	int err = open_target(&target, out);

	if (err)
		*message = counter_refusal(options, err, descriptors_needed(&target));
	free(target.threads.ids);
	return err;
}
