/*
 * Linked into a consumer, this stands in for a kernel with kprobes. Each that is opened is written
 * to stdout, and becomes the uprobe "OFFSET PATH" of $PRETENDED_KPROBE, which runs the same type of
 * program with the same registers. One with an odd offset is refused, as inside an instruction.
 * A real uprobe is written there as "uprobe".
 * Closing links waits for as long as the test has the folder $SLOW_LINKS locked.
 * After it has changed a tracer, it writes to stderr how many schemas that has. Then, if the file
 * $FATAL_UPDATE exists, it dies before it has reported the change.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "base/scoped.h"
#include "consumerd/tracer/update.h"
#include "kernel/pmu/perf-call.h"
#include "kernel/pmu/sysfs.h"

#define KPROBE_TYPE 0x7000

/* The linker's --wrap knows these by their assembler names. */
__typeof__(perf_call_open) real_open __asm__("__real_perf_call_open");
__typeof__(perf_call_open) wrap_open __asm__("__wrap_perf_call_open");
__typeof__(sysfs_read_devices) real_devices __asm__("__real_sysfs_read_devices");
__typeof__(sysfs_read_devices) wrap_devices __asm__("__wrap_sysfs_read_devices");
__typeof__(links_release) real_release __asm__("__real_links_release");
__typeof__(links_release) wrap_release __asm__("__wrap_links_release");
__typeof__(tracer_update) real_update __asm__("__real_tracer_update");
__typeof__(tracer_update) wrap_update __asm__("__wrap_tracer_update");

int wrap_update(struct tracer *tracer, const Tracer__Plan *plan, struct kernel_cache *cache,
		struct outcome *outcome)
{
	int err = real_update(tracer, plan, cache, outcome);

	fprintf(stderr, "%zu schemas\n", tracer->schemas.count);
	if (plan->source && access(getenv("FATAL_UPDATE") ?: "", F_OK) == 0)
		raise(SIGKILL);
	return err;
}

void wrap_release(struct links *links)
{
	AUTO_CLOSE int folder = open(getenv("SLOW_LINKS") ?: "", O_RDONLY | O_CLOEXEC);

	if (links->count && folder >= 0)
		flock(folder, LOCK_SH);
	real_release(links);
}

int wrap_devices(struct pmu_devices *devices)
{
	int err = real_devices(devices);
	struct pmu_device kprobe = { .name = "kprobe", .type = KPROBE_TYPE };

	return err ?: array_append(devices, kprobe) ? 0 : -ENOMEM;
}

static uint32_t uprobe_type(void)
{
	struct pmu_devices devices = { 0 };
	uint32_t type = KPROBE_TYPE;

	(void)real_devices(&devices);
	for (size_t i = 0; i < devices.count; i++)
		if (strcmp(devices.items[i].name, "uprobe") == 0)
			type = devices.items[i].type;
	free(devices.items);
	return type;
}

int wrap_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader,
	      unsigned long flags)
{
	struct perf_event_attr uprobe = *attr;
	char *path;

	if (attr->type == uprobe_type())
		dprintf(STDOUT_FILENO, "uprobe\n");
	if (attr->type != KPROBE_TYPE)
		return real_open(attr, pid, cpu, leader, flags);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's interface */
	printf("%s %#llx\n", attr->kprobe_func ? (const char *)(uintptr_t)attr->kprobe_func : "-",
	       attr->probe_offset);
	fflush(stdout);
	if (attr->probe_offset % 2)
		return -EILSEQ;
	uprobe.type = uprobe_type();
	uprobe.probe_offset = strtoull(getenv("PRETENDED_KPROBE") ?: "", &path, 0);
	uprobe.uprobe_path = (uintptr_t)(path + 1);
	return real_open(&uprobe, pid, cpu, leader, flags);
}
