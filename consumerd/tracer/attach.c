#include "consumerd/tracer/attach.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/scoped.h"
#include "kernel/pmu/perf-call.h"
#include "kernel/pmu/sysfs.h"

/* Where a uprobe's config has the offset of its semaphore; see the PMU's format/ref_ctr_offset. */
#define SEMAPHORE_SHIFT 32

enum bpf_prog_type attach_program_type(enum store_map jumps)
{
	static const enum bpf_prog_type types[MAP_COUNT] = {
		[MAP_SYSCALL_JUMPS] = BPF_PROG_TYPE_RAW_TRACEPOINT,
		[MAP_TRACEPOINT_JUMPS] = BPF_PROG_TYPE_TRACEPOINT,
		[MAP_PROBE_JUMPS] = BPF_PROG_TYPE_KPROBE,
	};

	return types[jumps];
}

enum store_map attach_jumps(enum kernel_event_type type)
{
	if (type == KERNEL_EVENT_SYSCALL_ENTRY || type == KERNEL_EVENT_SYSCALL_EXIT)
		return MAP_SYSCALL_JUMPS;
	return type == KERNEL_EVENT_TRACEPOINT ? MAP_TRACEPOINT_JUMPS : MAP_PROBE_JUMPS;
}

uint64_t attach_point(const struct kernel_event *event)
{
	uint64_t point = digest_number(DIGEST_START, event->type);
	struct stat file = { 0 };

	if (event->type == KERNEL_EVENT_TRACEPOINT)
		return digest_number(point, event->tracepoint.id);
	if (event->type != KERNEL_EVENT_UPROBE)
		return point;
	(void)stat(event->uprobe.path, &file);
	point = digest_number(digest_number(point, file.st_dev), file.st_ino);
	return digest_number(point, event->uprobe.offset);
}

static int pmu_type(const char *name)
{
	struct pmu_devices devices = { 0 };
	int type = sysfs_read_devices(&devices) ?: -ENOENT;

	for (size_t i = 0; i < devices.count; i++)
		if (strcmp(devices.items[i].name, name) == 0)
			type = (int)devices.items[i].type;
	free(devices.items);
	return type;
}

static int describe_probe(const struct kernel_event *event, struct perf_event_attr *attr,
			  struct fault *fault)
{
	bool is_kprobe = event->type == KERNEL_EVENT_KPROBE;
	int type = pmu_type(is_kprobe ? "kprobe" : "uprobe");

	if (type < 0 && type != -ENOENT)
		return fault_from_call(fault, type, "list the kernel's kinds of event");
	if (type < 0)
		return fault_set(fault, -EOPNOTSUPP, "%s",
				 is_kprobe ? "this kernel has no kprobes (use one built with "
					     "CONFIG_KPROBE_EVENTS, or count a tracepoint)"
					   : "this kernel has no uprobes (use one built with "
					     "CONFIG_UPROBE_EVENTS)");
	attr->type = type;
	if (is_kprobe) {
		attr->kprobe_func = (uintptr_t)event->kprobe.symbol;
		attr->probe_offset = event->kprobe.offset; /* without a symbol, kprobe_addr */
	} else {
		attr->uprobe_path = (uintptr_t)event->uprobe.path;
		attr->probe_offset = event->uprobe.offset;
		attr->config = event->uprobe.semaphore_offset << SEMAPHORE_SHIFT;
	}
	return 0;
}

static int explain_open(const struct kernel_event *event, int err, struct fault *fault)
{
	if (event->type == KERNEL_EVENT_TRACEPOINT || err == -EMFILE || err == -ENOMEM)
		return fault_from_call(fault, err, "open the event");
	if (err == -EACCES || err == -EPERM)
		return fault_set(fault, err,
				 "cannot set the probe: %s (tally-consumerd needs root, or "
				 "CAP_SYS_ADMIN, and a kernel that is not locked down)",
				 strerror(-err));
	return fault_set(
		fault, err,
		"the kernel cannot set a probe there: %s (name the start of an instruction, "
		"in a function that may be probed)",
		strerror(-err));
}

/* A program runs on every CPU, whichever its event is opened on, and the event need not count. */
static int attach_through_perf(const struct kernel_event *event, int program, struct fault *fault)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .disabled = 1 };

	if (event->type == KERNEL_EVENT_TRACEPOINT) {
		attr.type = PERF_TYPE_TRACEPOINT;
		attr.config = event->tracepoint.id;
	} else if (describe_probe(event, &attr, fault)) {
		return -EOPNOTSUPP;
	}

	AUTO_CLOSE int perf = perf_call_open(&attr, -1, sched_getcpu(), -1, 0);

	if (perf < 0)
		return explain_open(event, perf, fault);

	int link = bpf_link_create(program, perf, BPF_PERF_EVENT, NULL);

	if (link == -E2BIG)
		return fault_set(fault, -EBUSY,
				 "it has as many BPF programs as the kernel allows (count it in "
				 "fewer channels)");
	return link < 0 ? fault_from_call(fault, link, "attach a BPF program") : link;
}

int attach(const struct kernel_event *event, int program, struct fault *fault)
{
	if (attach_jumps(event->type) != MAP_SYSCALL_JUMPS)
		return attach_through_perf(event, program, fault);

	int link = bpf_raw_tracepoint_open(
		event->type == KERNEL_EVENT_SYSCALL_ENTRY ? "sys_enter" : "sys_exit", program);

	if (link == -ENOENT)
		return fault_set(fault, link,
				 "this kernel has no tracepoints for system calls (use one built "
				 "with CONFIG_FTRACE_SYSCALLS)");
	return link < 0 ? fault_from_call(fault, link, "attach a BPF program") : link;
}
