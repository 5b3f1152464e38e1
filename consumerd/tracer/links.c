#include "consumerd/tracer/links.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/digest.h"
#include "base/kernel-release.h"
#include "base/scoped.h"
#include "base/text.h"
#include "consumerd/bpf/kernel.h"
#include "consumerd/bpf/misses.h"
#include "consumerd/emit/functions.h"
#include "kernel/pmu/perf-call.h"
#include "kernel/pmu/sampling.h"
#include "kernel/pmu/sysfs.h"
#include "proto/segment.h"

#define LOG_SIZE 4096

/* The verifier's log at this level has no instructions: only its complaint, and its figures. */
#define LOG_BRIEFLY 4

DEFINE_AUTO(btf, btf__free)

static int refuse_size(struct fault *fault)
{
	return fault_set(fault, -E2BIG,
			 "the rules for this event are too many or too complex for the kernel's "
			 "verifier (simplify the filters, or spread the triggers over channels)");
}

static int explain_refusal(int err, char *log, struct fault *fault)
{
	if (err == -E2BIG || err == -ERANGE || strstr(log, "too complex"))
		return refuse_size(fault);
	log[strcspn(log, "\n")] = '\0';
	if (!*log || starts_with(log, "verification time"))
		return fault_from_call(fault, err, "load a BPF program");
	return fault_set(fault, err,
			 "the kernel's verifier refused a program: %s (this takes Linux 5.15 or "
			 "later, not locked down, and CAP_BPF and CAP_PERFMON)",
			 log);
}

/* Makes the map that @stand_in stands for, and leaves its descriptor in *@map. */
static int add_constants(struct code *code, int stand_in, const char *name, const void *values,
			 size_t value_size, size_t count, int *map)
{
	if (!values)
		return 0;
	*map = map_new_constant(name, values, value_size, count);
	code_replace_map(code, stand_in, *map);
	return *map < 0 ? *map : 0;
}

static int add_timers(struct code *code, int *map)
{
	*map = map_new_array(BPF_MAP_TYPE_PERCPU_ARRAY, "tally_timers",
			     sizeof(struct sampling_timer), 1);
	code_replace_map(code, STAND_IN_TIMERS, *map);
	return *map < 0 ? *map : 0;
}

/* The ID of its type, or -errno. An error in one addition makes those that refer to it fail. */
static int declare(struct btf *types, int word, const struct linked_function *function)
{
	int first = function->buffer_size
			    ? btf__add_ptr(types, btf__add_array(types, word, word,
								 function->buffer_size / 8))
			    : word;
	int prototype = btf__add_func_proto(types, word);
	int err = 0;

	for (uint32_t i = 0; !err && i < function->argument_count; i++)
		err = btf__add_func_param(types, (char[]){ (char)('a' + i), 0 }, i ? word : first);
	return err ?: btf__add_func(types, "tally", BTF_FUNC_GLOBAL, prototype);
}

/* The verifier checks a function once, and not at each call, if it is told its type. */
static int declare_all(struct btf *types, const struct program *program,
		       struct bpf_func_info *infos)
{
	int word = btf__add_int(types, "long", 8, BTF_INT_SIGNED);

	for (size_t i = 0; i < program->functions.count; i++) {
		int id = declare(types, word, &program->functions.items[i]);

		if (id < 0)
			return id;
		infos[i] = (struct bpf_func_info){ program->functions.items[i].start, id };
	}
	return btf__load_into_kernel(types);
}

int program_load(struct program *program, struct program_kind kind, struct fault *fault)
{
	const struct automata *automata = &program->automata;
	struct code *code = &program->code;
	char log[LOG_SIZE] = "";
	AUTO_CLOSE int patterns = -1;
	AUTO_CLOSE int rows = -1;
	AUTO_CLOSE int timers = -1;
	int err = code_finish(code);

	if (err && err != -E2BIG)
		return err == -EOPNOTSUPP ? err : fault_from_call(fault, err, "make a BPF program");
	if (!err)
		err = add_constants(code, STAND_IN_ROWS, "tally_syscalls", program->rows,
				    program->row_size, SYSCALL_ROWS, &rows);
	if (!err)
		err = add_constants(code, STAND_IN_AUTOMATA, "tally_patterns", automata->rows.items,
				    automata->rows.count * sizeof(automaton_row_t), 1, &patterns);
	if (!err && program->follows_timers)
		err = add_timers(code, &timers);
	if (err)
		return err == -E2BIG ? refuse_size(fault)
				     : fault_from_call(fault, err, "create a BPF map");

	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = kind.attach_type,
		    .attach_btf_id = kind.hook, .prog_flags = kind.flags, .log_level = LOG_BRIEFLY,
		    .log_buf = log, .log_size = sizeof(log));
	struct bpf_func_info infos[1 + FUNCTION_COUNT];
	AUTO(btf) types = NULL;

	if (program->functions.count) {
		types = btf__new_empty();
		err = types ? declare_all(types, program, infos) : -ENOMEM;
		if (err)
			return fault_from_call(fault, err, "load a BPF program's types");
		options.prog_btf_fd = btf__fd(types);
		options.func_info = infos;
		options.func_info_cnt = program->functions.count;
		options.func_info_rec_size = sizeof(*infos);
	}

	int fd = bpf_prog_load(kind.type, kind.name, PROGRAM_LICENCE, code->items, code->count,
			       &options);

	return fd < 0 ? explain_refusal(fd, log, fault) : fd;
}

/* Where a uprobe's config has the offset of its semaphore; see the PMU's format/ref_ctr_offset. */
#define SEMAPHORE_SHIFT 32

/* Likewise; see format/retprobe. */
#define CONFIG_RETURN_PROBE 1

struct program_kind program_kind_of(enum store_map jumps, const char *name)
{
	static const enum bpf_prog_type types[] = {
		[MAP_SYSCALL_JUMPS] = BPF_PROG_TYPE_RAW_TRACEPOINT,
		[MAP_TRACEPOINT_JUMPS] = BPF_PROG_TYPE_TRACEPOINT,
		[MAP_PROBE_JUMPS] = BPF_PROG_TYPE_KPROBE,
		[SAMPLE_JUMPS] = BPF_PROG_TYPE_PERF_EVENT,
	};

	return (struct program_kind){ .type = types[jumps], .name = name };
}

enum store_map attach_jumps(enum kernel_event_type type)
{
	if (type == KERNEL_EVENT_SYSCALL_ENTRY || type == KERNEL_EVENT_SYSCALL_EXIT)
		return MAP_SYSCALL_JUMPS;
	if (type == KERNEL_EVENT_SAMPLE)
		return SAMPLE_JUMPS;
	return type == KERNEL_EVENT_TRACEPOINT ? MAP_TRACEPOINT_JUMPS : MAP_PROBE_JUMPS;
}

uint64_t attach_point(const struct kernel_event *event)
{
	uint64_t point = digest_number(DIGEST_START, event->type);
	struct stat file = { 0 };

	if (attach_jumps(event->type) == MAP_SYSCALL_JUMPS && event->name)
		return digest_bytes(point, event->name, strlen(event->name));
	if (event->type == KERNEL_EVENT_SAMPLE)
		return digest_number(
			digest_number(digest_number(point, event->sample.cpu), event->sample.type),
			event->sample.incarnation);
	if (event_is_at_trampoline(event))
		point = digest_number(point, CALL_RETURN);
	/* A kprobe goes with its module, and does not come back with it. */
	if (event->instance)
		point = digest_number(point, event->instance);
	if (event->type == KERNEL_EVENT_TRACEPOINT)
		return digest_number(point, event->tracepoint.id);
	if (event->type == KERNEL_EVENT_KPROBE && event->kprobe.variant)
		return digest_number(point, event->kprobe.variant);
	if (event->type != KERNEL_EVENT_UPROBE)
		return point;
	(void)stat(event->uprobe.path, &file);
	point = digest_number(digest_number(point, file.st_dev), file.st_ino);
	return digest_number(point, event->uprobe.offset);
}

const char *attach_shortfall(const struct kernel_event *event)
{
	enum kernel_event_type type = event->type;

	if (type == KERNEL_EVENT_SAMPLE && sampler_hides_skips(&event->sample))
		return "the kernel does not report the samples of this event that it skips while a "
		       "CPU is inside BPF; cpu-clock and events with :u have no such doubt";
	if ((type != KERNEL_EVENT_TRACEPOINT && type != KERNEL_EVENT_KPROBE) ||
	    !kernel_is_before("6.7"))
		return "";
	return "before Linux 6.7, the kernel does not report the events that it skips while a CPU "
	       "is inside BPF";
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
	if (event_is_at_trampoline(event))
		attr->config |= CONFIG_RETURN_PROBE;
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

/* The link holds the perf event. */
static int attach_to_sampler(const struct kernel_event *site, int program, struct fault *fault)
{
	AUTO_CLOSE int perf = sampling_open(site, fault);

	if (perf < 0)
		return perf;

	AUTO_CLOSE int link = bpf_link_create(program, perf, BPF_PERF_EVENT, NULL);
	int err = link < 0 ? link : perf_call_ioctl(perf, PERF_EVENT_IOC_ENABLE);

	return err ? fault_from_call(fault, err, "attach a BPF program") : take_fd(&link);
}

/* A link's descriptor, or -errno. */
static int attach(const struct kernel_event *event, int program, struct fault *fault)
{
	if (event->type == KERNEL_EVENT_SAMPLE)
		return attach_to_sampler(event, program, fault);
	if (attach_jumps(event->type) != MAP_SYSCALL_JUMPS)
		return attach_through_perf(event, program, fault);

	int link = bpf_raw_tracepoint_open(
		event->type == KERNEL_EVENT_SYSCALL_ENTRY ? event->name ?: "sys_enter" : "sys_exit",
		program);

	if (link == -ENOENT)
		return fault_set(fault, link,
				 "this kernel has no tracepoints for system calls (use one built "
				 "with CONFIG_FTRACE_SYSCALLS)");
	return link < 0 ? fault_from_call(fault, link, "attach a BPF program") : link;
}

static void link_close(const struct link *link)
{
	auto_close(&link->fd);
	auto_close(&link->program);
	free(link->metrics.items);
}

void links_release(struct links *links)
{
	array_for_each (link, links)
		link_close(link);
	free(links->items);
	*links = (struct links){ 0 };
}

int links_add(struct links *links, struct link link)
{
	if (array_append(links, link))
		return 0;
	link_close(&link);
	return -ENOMEM;
}

void links_want(struct links *links, uint64_t hook)
{
	array_for_each (link, links)
		link->is_wanted |= link->hook == hook;
}

struct link *links_find(const struct links *links, uint64_t hook, uint64_t point)
{
	array_for_each (link, links)
		if (link->hook == hook && link->point == point)
			return link;
	return NULL;
}

static bool is_taken(const struct links *links, uint32_t index)
{
	array_for_each (link, links)
		if (link->index == index)
			return true;
	return false;
}

uint32_t links_take_index(const struct links *links, struct store *store)
{
	uint32_t index;

	do
		index = store->header->next_index++ % LINK_INDEX_COUNT;
	while (is_taken(links, index));
	store->header->links[index].digest = 0;
	store->header->links[index].misses = 0;
	return index;
}

void links_attach_sleeping(struct links *links, struct store *store, uint64_t hook,
			   const struct kernel_event *event, struct program *program)
{
	struct program_kind kind = { BPF_PROG_TYPE_KPROBE, "tally_touch",
				     .flags = BPF_F_SLEEPABLE };
	uint64_t point = digest_bytes(attach_point(event), program->code.items,
				      program->code.count * sizeof(struct bpf_insn));
	struct link *known = links_find(links, hook, point);
	struct fault fault;

	if (known) {
		known->is_wanted = true;
		return;
	}

	AUTO_CLOSE int loaded = program_load(program, kind, &fault);
	int fd = loaded < 0 ? loaded : attach(event, loaded, &fault);

	if (fd >= 0)
		(void)links_add(links, (struct link){ hook, point, links_take_index(links, store),
						      MAP_COUNT, take_fd(&loaded), fd,
						      .is_wanted = true });
}

int links_attach(struct links *links, struct store *store, uint64_t hook,
		 const struct kernel_event *event, struct fault *fault)
{
	AUTO_PROGRAM program = { 0 };
	struct link link = { .hook = hook,
			     .point = attach_point(event),
			     .index = links_take_index(links, store),
			     .jumps = attach_jumps(event->type) };

	emit_dispatcher(&program, store_jumps(store, link.jumps), link.index);

	AUTO_CLOSE int dispatcher =
		program_load(&program, program_kind_of(link.jumps, "tally_dispatch"), fault);

	link.fd = dispatcher < 0 ? dispatcher : attach(event, dispatcher, fault);
	if (link.fd < 0)
		return link.fd;
	link.program = take_fd(&dispatcher);
	return links_add(links, link) ? fault_from_call(fault, -ENOMEM, "attach a BPF program") : 0;
}

void links_set_metrics(struct links *links, uint64_t hook, const uint32_t *metrics, size_t count)
{
	array_for_each (link, links) {
		if (link->hook != hook)
			continue;
		link->metrics.count = 0;
		if (!count || !array_reserve(&link->metrics, count))
			continue;
		memcpy(link->metrics.items, metrics, count * sizeof(*metrics));
		link->metrics.count = count;
	}
}

/* The start of struct bpf_link_info, as Linux 6.7 fills it for a link to a perf event. */
struct perf_link_info {
	uint32_t type;
	uint32_t ids[2];
	_Alignas(8) uint32_t event_type;
	_Alignas(8) uint64_t name_and_place[3];
	uint64_t missed; /* for the two types below */
};

enum {
	LINK_TO_KPROBE = 3,
	LINK_TO_KRETPROBE,
};

/* Hits inside another kprobe's handler, and returns that the kernel had no room to wait for. */
static uint64_t kprobe_misses(const struct link *link)
{
	struct perf_link_info info = { 0 };
	uint32_t size = sizeof(info);

	if (link->jumps != MAP_PROBE_JUMPS || bpf_obj_get_info_by_fd(link->fd, &info, &size))
		return 0;
	return info.event_type == LINK_TO_KPROBE || info.event_type == LINK_TO_KRETPROBE
		       ? info.missed
		       : 0;
}

static void count_misses(const struct link *link, struct store *store)
{
	uint64_t *counted = &store->header->links[link->index].misses;
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	if (bpf_obj_get_info_by_fd(link->program, &info, &size))
		return;

	uint64_t misses = info.recursion_misses + kprobe_misses(link);

	if (misses <= *counted)
		return;
	misses_add_skipped(store, misses - *counted, link->metrics.items, link->metrics.count);
	*counted = misses;
}

void links_count_misses(const struct links *links, struct store *store)
{
	array_for_each (link, links)
		count_misses(link, store);
}

/* Deleting a jump waits for a grace period, and replacing it does not. */
static void silence(const struct link *link, const struct store *store)
{
	AUTO_PROGRAM program = { 0 };
	struct fault fault;

	emit_idle(&program);

	AUTO_CLOSE int idle =
		program_load(&program, program_kind_of(link->jumps, "tally_idle"), &fault);

	if (idle < 0 ||
	    bpf_map_update_elem(store_jumps(store, link->jumps), &link->index, &idle, BPF_ANY))
		bpf_map_delete_elem(store_jumps(store, link->jumps), &link->index);
}

void links_retire(struct links *links, struct store *store, struct links *retired)
{
	size_t kept = 0;

	for (size_t i = 0; i < links->count; i++) {
		struct link link = links->items[i];

		if (link.is_wanted) {
			links->items[kept++] = link;
			continue;
		}
		store->header->links[link.index].digest = 0;
		if (link.jumps != MAP_COUNT)
			silence(&link, store);
		count_misses(&link, store);

		/* Without memory it is closed at once, which is only slower. */
		(void)links_add(retired, link);
	}
	links->count = kept;
}
