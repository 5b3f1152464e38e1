#include "consumerd/tracer/task-log.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "consumerd/tracer/scope.h"
#include "proto/task-log.h"

/* The kernel gives the machine's first namespaces these inodes. */
#define FIRST_PID_NAMESPACE 0xeffffffc
#define FIRST_TIME_NAMESPACE 0xeffffffa

static bool is_in_other_namespace(const char *path, ino_t first)
{
	struct stat namespace;

	return stat(path, &namespace) == 0 && namespace.st_ino != first;
}

/* A link's descriptor, or -errno. */
static int attach_logger(const struct emit_env *env, int map, enum task_logger logger,
			 const char *tracepoint)
{
	struct program_kind kind = { .type = BPF_PROG_TYPE_RAW_TRACEPOINT, .name = "tally_tasks" };
	AUTO_PROGRAM emitted = { 0 };

	emit_task_logger(&emitted, env, map, logger);

	AUTO_CLOSE int program = program_load(&emitted, kind, env->fault);

	if (program < 0)
		return program;

	int link = bpf_raw_tracepoint_open(tracepoint, program);

	return link < 0 ? fault_from_call(env->fault, link, "attach a BPF program") : link;
}

static int log_existing(const struct emit_env *env, int map)
{
	AUTO_PROGRAM emitted = { 0 };

	emit_task_logger(&emitted, env, map, LOGS_PARENTS);

	AUTO_CLOSE int walk = task_walk_open(env, &emitted);

	if (walk < 0)
		return walk;

	int err = task_walk_run(walk);

	return err < 0 ? fault_from_call(env->fault, err, "list the tasks") : err;
}

static int start_logging(const struct emit_env *env, int fds[3])
{
	fds[0] = map_new_shared("tally_tasks", sizeof(struct task_log), 1);
	if (fds[0] < 0)
		return fault_from_call(env->fault, fds[0], "create a BPF map");
	fds[1] = attach_logger(env, fds[0], LOGS_FORKS, "task_newtask");
	if (fds[1] < 0)
		return fds[1];
	fds[2] = attach_logger(env, fds[0], LOGS_MOVES, "cgroup_attach_task");
	return fds[2] < 0 ? fds[2] : log_existing(env, fds[0]);
}

int task_log_open(struct offsets *offsets, struct source **out, struct fault *fault)
{
	__attribute__((cleanup(fd_bundle_close))) struct fd_bundle bundle = { 0 };

	if (is_in_other_namespace("/proc/self/ns/pid", FIRST_PID_NAMESPACE) ||
	    is_in_other_namespace("/proc/self/ns/time", FIRST_TIME_NAMESPACE))
		return fault_set(fault, -EOPNOTSUPP,
				 "the daemons have a PID or time namespace of their own");
	return fd_bundle_init(&bundle, CONSUMER__KIND__KIND_TASK_LOG, "", 0, 3)
		       ?: start_logging(&(struct emit_env){ .offsets = offsets, .fault = fault },
					bundle.fds)
		       ?: source_keep(&bundle, out);
}
