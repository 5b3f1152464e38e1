#include "consumerd/tracer/scope.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/digest.h"
#include "base/scoped.h"
#include "consumerd/bpf/kernel.h"

int scopes_add(struct scopes *scopes, struct scope scope)
{
	if (array_append(scopes, scope))
		return 0;
	close(scope.map);
	return -ENOMEM;
}

const struct scope *side_map_want(struct scopes *scopes, const struct emit_env *env, uint64_t key,
				  const char *name, uint32_t value_size, uint32_t count)
{
	if (!scopes_find(scopes, key)) {
		int map = map_new_shared(name, value_size, count);
		int err =
			map < 0 ? map
				: scopes_add(scopes,
					     (struct scope){ key, ++env->store->header->last_scope,
							     .map = map });

		if (err) {
			(void)fault_from_call(env->fault, err, "create a BPF map");
			return NULL;
		}
	}

	struct scope *found = scopes_find(scopes, key);

	found->is_wanted = true;
	return found;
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

static int load_for_hook(const struct emit_env *env, struct program *program, enum kernel_fact hook)
{
	int id = offsets_find(env->offsets, hook, env->fault);
	struct program_kind kind = {
		.type = BPF_PROG_TYPE_TRACING,
		.name = "tally_scope",
		.attach_type = hook == HOOK_EACH_TASK ? BPF_TRACE_ITER : BPF_TRACE_RAW_TP,
		.hook = id,
	};

	return id < 0 ? id : program_load(program, kind, env->fault);
}

static int follow(const struct emit_env *env, int map, const Tracer__Scope *scope,
		  enum kernel_fact hook, struct links *links)
{
	AUTO_PROGRAM emitted = { 0 };

	emit_scope_marking(&emitted, env, map, scope, hook);

	AUTO_CLOSE int program = load_for_hook(env, &emitted, hook);

	if (program < 0)
		return program;

	int fd = bpf_raw_tracepoint_open(NULL, program);
	int err = fd < 0 ? fd
			 : links_add(links, (struct link){
						    .hook = scope_hook(scope->trigger),
						    .point = hook,
						    .index = links_take_index(links, env->store),
						    .jumps = MAP_COUNT,
						    .program = take_fd(&program),
						    .fd = fd,
					    });

	return err ? fault_from_call(env->fault, err, "attach a BPF program") : 0;
}

int task_walk_open(const struct emit_env *env, struct program *visitor)
{
	AUTO_CLOSE int program = load_for_hook(env, visitor, HOOK_EACH_TASK);

	if (program < 0)
		return program;

	int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);

	return link < 0 ? fault_from_call(env->fault, link, "list the tasks") : link;
}

int task_walk_run(int link)
{
	AUTO_CLOSE int walk = bpf_iter_create(link);
	bool has_written = false;
	char bytes[256];

	if (walk < 0)
		return walk;
	for (;;) {
		ssize_t count = read(walk, bytes, sizeof(bytes));

		if (count == 0)
			return has_written;
		if (count < 0 && errno != EAGAIN && errno != EINTR)
			return -errno;
		has_written |= count > 0;
	}
}

/* A task can come before its parent, so this goes on until a walk finds nothing new. */
static int mark_existing(const struct emit_env *env, int map, const Tracer__Scope *scope)
{
	AUTO_PROGRAM emitted = { 0 };

	emit_scope_marking(&emitted, env, map, scope, HOOK_EACH_TASK);

	AUTO_CLOSE int link = task_walk_open(env, &emitted);

	if (link < 0)
		return link;

	int result = task_walk_run(link);

	if (!result)
		return fault_set(env->fault, -ESRCH, "process %u has exited", scope->pid);
	while (result > 0)
		result = task_walk_run(link);
	return result ? fault_from_call(env->fault, result, "list the tasks") : 0;
}

int process_scope_open(const struct emit_env *env, const Tracer__Scope *scope, struct links *links)
{
	AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, scope->pid, 0);

	/* Kernels differ in what they say of a thread's ID. */
	if (process < 0 && (errno == ESRCH || errno == EINVAL || errno == ENOENT))
		return fault_set(env->fault, -ESRCH, "there is no process %u", scope->pid);
	if (process < 0)
		return fault_from_call(env->fault, -errno, "open the process");

	AUTO_CLOSE int map = map_new_task_storage("tally_scope", sizeof(uint64_t));

	if (map < 0)
		return fault_from_call(env->fault, map, "create a BPF map");

	int err = bpf_map_update_elem(map, &process, &(uint64_t){ MARK_CANDIDATE }, BPF_ANY);

	if (err == -ENOENT)
		return fault_set(env->fault, -ESRCH, "process %u has exited", scope->pid);
	if (err)
		return fault_from_call(env->fault, err, "mark the process");
	err = follow(env, map, scope, HOOK_FORK, links);
	if (!err && scope->from_exec)
		err = follow(env, map, scope, HOOK_EXEC, links);
	if (!err)
		err = mark_existing(env, map, scope);
	return err ? err : take_fd(&map);
}
