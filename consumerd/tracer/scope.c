#include "consumerd/tracer/scope.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/digest.h"
#include "base/scoped.h"
#include "consumerd/bpf/maps.h"
#include "consumerd/grow.h"
#include "consumerd/tracer/program.h"

/* The arguments of the tracepoints, and the context of an iterator. */
#define FIRST_ARGUMENT 0
#define SECOND_ARGUMENT 8

#define TASK R7

struct scope *scopes_find(const struct scopes *scopes, uint64_t trigger)
{
	for (size_t i = 0; i < scopes->count; i++)
		if (scopes->items[i].trigger == trigger)
			return &scopes->items[i];
	return NULL;
}

int scopes_add(struct scopes *scopes, struct scope scope)
{
	if (GROW(scopes->items, scopes->count, scopes->count + 1)) {
		close(scope.map);
		return -ENOMEM;
	}
	scopes->items[scopes->count++] = scope;
	return 0;
}

void scopes_retire(struct scopes *scopes)
{
	size_t kept = 0;

	for (size_t i = 0; i < scopes->count; i++) {
		if (scopes->items[i].is_wanted)
			scopes->items[kept++] = scopes->items[i];
		else
			close(scopes->items[i].map);
	}
	scopes->count = kept;
}

void scopes_release(struct scopes *scopes)
{
	for (size_t i = 0; i < scopes->count; i++)
		close(scopes->items[i].map);
	free(scopes->items);
}

uint64_t scope_hook(uint64_t trigger)
{
	return digest_number(DIGEST_START, trigger);
}

/* Gives the mark of @task in R9 and its address in R0, or goes to @none. */
static void load_mark(struct code *code, int map, enum reg task, label_t none)
{
	emit_task_lookup(code, map, task, false);
	code_if_number(code, BPF_JEQ, R0, 0, none);
	code_load(code, 8, R9, R0, 0);
}

void emit_scope_check(struct code *code, const struct scope *scope, label_t fails)
{
	if (!scope) {
		code_goto(code, fails);
	} else if (scope->is_cgroup) {
		code_map(code, R1, scope->map);
		code_set(code, R2, 0);
		code_call(code, BPF_FUNC_current_task_under_cgroup);
		code_if_number(code, BPF_JNE, R0, 1, fails);
	} else {
		code_call(code, BPF_FUNC_get_current_task_btf);
		load_mark(code, scope->map, R0, fails);
		code_if_number(code, BPF_JNE, R9, MARK_COUNTED, fails);
	}
}

static int open_cgroup(const char *path, struct fault *fault)
{
	AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0)
		return fault_set(fault, -errno, "cannot open the cgroup '%.700s': %s", path,
				 strerror(errno));

	AUTO_CLOSE int map =
		map_new_array(BPF_MAP_TYPE_CGROUP_ARRAY, "tally_cgroup", sizeof(int), 1);

	if (map < 0)
		return fault_from_call(fault, map, "create a BPF map");

	int err = bpf_map_update_elem(map, &(uint32_t){ 0 }, &directory, BPF_ANY);

	if (err)
		return fault_set(fault, err,
				 "'%.700s' is not a cgroup (name a directory of a cgroup2 mount)",
				 path);
	return take_fd(&map);
}

/* Gives TASK the mark in R9. If there is no memory for it, counts a miss and goes to @failed. */
static void store_mark(struct emitter *emitter, int map, label_t failed)
{
	struct code *code = emitter->code;
	label_t made = code_label(code);

	emit_task_lookup(code, map, TASK, true);
	code_if_number(code, BPF_JNE, R0, 0, made);
	code_set(code, R9, DROP_KERNEL_MISS);
	emit_increment(code, emitter->shop->store);
	code_goto(code, failed);
	code_place(code, made);
	code_store(code, 8, R0, 0, R9);
}

static void emit_fork(struct emitter *emitter, int map, label_t done)
{
	code_load(emitter->code, 8, TASK, CONTEXT, SECOND_ARGUMENT);
	code_load(emitter->code, 8, R0, CONTEXT, FIRST_ARGUMENT);
	load_mark(emitter->code, map, R0, done);
	code_if_number(emitter->code, BPF_JLT, R9, MARK_WAITING, done);
	store_mark(emitter, map, done);
}

static void emit_exec(struct code *code, int map, label_t done)
{
	code_load(code, 8, R0, CONTEXT, FIRST_ARGUMENT);
	load_mark(code, map, R0, done);
	code_if_number(code, BPF_JNE, R9, MARK_WAITING, done);
	code_store_number(code, 8, R0, 0, MARK_COUNTED);
}

/* Goes to @found with a mark in R9 if TASK's @relative has one to hand down. */
static void inherit(struct emitter *emitter, int map, enum kernel_fact relative, label_t found)
{
	label_t none = code_label(emitter->code);

	code_load(emitter->code, 8, R0, TASK, emitter_fact(emitter, relative));
	load_mark(emitter->code, map, R0, none);
	code_if_number(emitter->code, BPF_JGE, R9, MARK_WAITING, found);
	code_place(emitter->code, none);
}

/* How far a time namespace has set CLOCK_MONOTONIC ahead of the clock that tasks are started by. */
static int64_t clock_offset(void)
{
	AUTO_CLOSE int file = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
	char text[128] = "";

	if (file < 0 || read(file, text, sizeof(text) - 1) < 0)
		return 0;

	char *line = strstr(text, "monotonic");

	if (!line)
		return 0;

	int64_t seconds = strtoll(line + strlen("monotonic"), &line, 10);

	return seconds * 1000000000 + strtoll(line, NULL, 10);
}

/* Writes a byte for each task that it marks. */
static void emit_visit(struct emitter *emitter, int map, const Tracer__Scope *scope, label_t done)
{
	struct code *code = emitter->code;
	label_t unmarked = code_label(code);
	label_t found = code_label(code);

	code_load(code, 8, TASK, CONTEXT, SECOND_ARGUMENT);
	code_if_number(code, BPF_JEQ, TASK, 0, done);
	load_mark(code, map, TASK, unmarked);
	code_if_number(code, BPF_JEQ, R9, MARK_NONE, unmarked);
	code_if_number(code, BPF_JNE, R9, MARK_CANDIDATE, done);
	code_set(code, R9, scope->from_exec ? MARK_WAITING : MARK_COUNTED);
	code_load(code, 8, R1, TASK, emitter_fact(emitter, TASK_START_TIME));
	code_set(code, R2, scope->named_at - clock_offset());
	code_if(code, BPF_JLE, R1, R2, found);
	code_goto(code, done);

	code_place(code, unmarked);
	inherit(emitter, map, TASK_GROUP_LEADER, found);
	inherit(emitter, map, TASK_REAL_PARENT, found);
	code_goto(code, done);

	code_place(code, found);
	store_mark(emitter, map, done);
	code_store(code, 8, FRAME, AT_READ, R9);
	code_load(code, 8, R1, CONTEXT, FIRST_ARGUMENT);
	code_load(code, 8, R1, R1, 0);
	code_address(code, R2, FRAME, AT_READ);
	code_set(code, R3, 1);
	code_call(code, BPF_FUNC_seq_write);
}

static int load_follower(const struct workshop *shop, int map, const Tracer__Scope *scope,
			 enum kernel_fact hook)
{
	AUTO_CODE code = { 0 };
	struct emitter emitter = { .shop = shop, .code = &code };
	label_t done = code_label(&code);
	struct program_kind kind = {
		.type = BPF_PROG_TYPE_TRACING,
		.name = "tally_scope",
		.attach_type = hook == HOOK_EACH_TASK ? BPF_TRACE_ITER : BPF_TRACE_RAW_TP,
		.hook = emitter_fact(&emitter, hook),
	};

	code_op(&code, BPF_MOV, CONTEXT, R1);
	if (hook == HOOK_FORK)
		emit_fork(&emitter, map, done);
	else if (hook == HOOK_EXEC)
		emit_exec(&code, map, done);
	else
		emit_visit(&emitter, map, scope, done);
	code_place(&code, done);
	code_return(&code, 0);
	return program_load(&code, kind, shop->fault);
}

static int follow(const struct workshop *shop, int map, const Tracer__Scope *scope,
		  enum kernel_fact hook, struct links *links)
{
	AUTO_CLOSE int program = load_follower(shop, map, scope, hook);

	if (program < 0)
		return program;

	int fd = bpf_raw_tracepoint_open(NULL, program);
	int err = fd < 0 ? fd
			 : links_add(links, (struct link){
						    .hook = scope_hook(scope->trigger),
						    .point = hook,
						    .index = links_take_index(links, shop->store),
						    .jumps = MAP_COUNT,
						    .program = take_fd(&program),
						    .fd = fd,
					    });

	return err ? fault_from_call(shop->fault, err, "attach a BPF program") : 0;
}

/* Visits every task. 1 if that marked any, 0 if not, or -errno. */
static int walk_once(int link)
{
	AUTO_CLOSE int walk = bpf_iter_create(link);
	bool has_marked = false;
	char bytes[256];

	if (walk < 0)
		return walk;
	for (;;) {
		ssize_t count = read(walk, bytes, sizeof(bytes));

		if (count == 0)
			return has_marked;
		if (count < 0 && errno != EAGAIN && errno != EINTR)
			return -errno;
		has_marked |= count > 0;
	}
}

/* A task can come before its parent, so this goes on until a walk finds nothing new. */
static int mark_existing(const struct workshop *shop, int map, const Tracer__Scope *scope)
{
	AUTO_CLOSE int program = load_follower(shop, map, scope, HOOK_EACH_TASK);

	if (program < 0)
		return program;

	AUTO_CLOSE int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
	int result = link < 0 ? link : walk_once(link);

	if (!result)
		return fault_set(shop->fault, -ESRCH, "process %u has exited", scope->pid);
	while (result > 0)
		result = walk_once(link);
	return result ? fault_from_call(shop->fault, result, "list the tasks") : 0;
}

static int open_process(const struct workshop *shop, const Tracer__Scope *scope,
			struct links *links)
{
	AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, scope->pid, 0);

	/* Kernels differ in what they say of a thread's ID. */
	if (process < 0 && (errno == ESRCH || errno == EINVAL || errno == ENOENT))
		return fault_set(shop->fault, -ESRCH, "there is no process %u", scope->pid);
	if (process < 0)
		return fault_from_call(shop->fault, -errno, "open the process");

	AUTO_CLOSE int map = map_new_task_storage("tally_scope", sizeof(uint64_t));

	if (map < 0)
		return fault_from_call(shop->fault, map, "create a BPF map");

	int err = bpf_map_update_elem(map, &process, &(uint64_t){ MARK_CANDIDATE }, BPF_ANY);

	if (err == -ENOENT)
		return fault_set(shop->fault, -ESRCH, "process %u has exited", scope->pid);
	if (err)
		return fault_from_call(shop->fault, err, "mark the process");
	err = follow(shop, map, scope, HOOK_FORK, links);
	if (!err && scope->from_exec)
		err = follow(shop, map, scope, HOOK_EXEC, links);
	if (!err)
		err = mark_existing(shop, map, scope);
	return err ? err : take_fd(&map);
}

int scope_open(const struct workshop *shop, const Tracer__Scope *scope, struct links *links)
{
	return *scope->cgroup ? open_cgroup(scope->cgroup, shop->fault)
			      : open_process(shop, scope, links);
}
