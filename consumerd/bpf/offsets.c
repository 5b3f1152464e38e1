#include "consumerd/bpf/offsets.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>

#define TYPES_PATH "/sys/kernel/btf/vmlinux"

/* Members are looked for inside anonymous ones too, of which there are never this many. */
#define MOST_PENDING 64

static const struct place {
	unsigned int kind;
	const char *type;
	const char *member; /* NULL for the size of a structure, or the ID of anything else */
} places[KERNEL_FACT_COUNT] = {
	/* A task begins with this structure. */
	[TASK_STATUS] = { BTF_KIND_STRUCT, "thread_info", "status" },
	[TASK_GROUP_LEADER] = { BTF_KIND_STRUCT, "task_struct", "group_leader" },
	[TASK_REAL_PARENT] = { BTF_KIND_STRUCT, "task_struct", "real_parent" },
	[TASK_START_TIME] = { BTF_KIND_STRUCT, "task_struct", "start_time" },
	[TASK_THREAD_PID] = { BTF_KIND_STRUCT, "task_struct", "thread_pid" },
	[TASK_CRED] = { BTF_KIND_STRUCT, "task_struct", "cred" },
	[PID_LEVEL] = { BTF_KIND_STRUCT, "pid", "level" },
	[PID_NUMBERS] = { BTF_KIND_STRUCT, "pid", "numbers" },
	[CRED_USER_NS] = { BTF_KIND_STRUCT, "cred", "user_ns" },
	[NAMESPACE_UID_MAP] = { BTF_KIND_STRUCT, "user_namespace", "uid_map" },
	[NAMESPACE_GID_MAP] = { BTF_KIND_STRUCT, "user_namespace", "gid_map" },
	[ID_MAP_COUNT] = { BTF_KIND_STRUCT, "uid_gid_map", "nr_extents" },
	[ID_MAP_EXTENTS] = { BTF_KIND_STRUCT, "uid_gid_map", "extent" },
	[ID_MAP_FORWARD] = { BTF_KIND_STRUCT, "uid_gid_map", "forward" },
	[REGISTERS_SYSCALL] = { BTF_KIND_STRUCT, "pt_regs", "orig_ax" },
	[UPID_SIZE] = { BTF_KIND_STRUCT, "upid", NULL },
	[HOOK_FORK] = { BTF_KIND_TYPEDEF, "btf_trace_sched_process_fork", NULL },
	[HOOK_EXEC] = { BTF_KIND_TYPEDEF, "btf_trace_sched_process_exec", NULL },
	[HOOK_EACH_TASK] = { BTF_KIND_FUNC, "bpf_iter_task", NULL },
};

static int find_member(const struct btf *types, int id, const char *name)
{
	struct part {
		uint32_t id;
		uint32_t offset;
	} pending[MOST_PENDING] = { { id, 0 } };

	for (size_t count = 1; count;) {
		struct part part = pending[--count];
		const struct btf_type *type = btf__type_by_id(types, part.id);

		for (unsigned int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
			const struct btf_member *member = &btf_members(type)[i];
			uint32_t offset = part.offset + btf_member_bit_offset(type, i) / 8;

			if (strcmp(btf__name_by_offset(types, member->name_off), name) == 0)
				return (int)offset;
			if (!member->name_off && count < MOST_PENDING)
				pending[count++] = (struct part){ member->type, offset };
		}
	}
	return -ENOENT;
}

static int look_up(const struct btf *types, const struct place *place)
{
	int id = btf__find_by_name_kind(types, place->type, place->kind);

	if (id < 0 || place->kind != BTF_KIND_STRUCT)
		return id;
	return place->member ? find_member(types, id, place->member)
			     : (int)btf__type_by_id(types, id)->size;
}

static int load(struct offsets *offsets)
{
	struct btf *types = btf__parse_raw(TYPES_PATH);

	if (!types)
		return -errno;
	for (enum kernel_fact fact = 0; fact < KERNEL_FACT_COUNT; fact++)
		offsets->facts[fact] = look_up(types, &places[fact]);
	offsets->is_loaded = true;
	btf__free(types);
	return 0;
}

int offsets_find(struct offsets *offsets, enum kernel_fact fact, struct fault *fault)
{
	const struct place *place = &places[fact];
	int err = offsets->is_loaded ? 0 : load(offsets);

	if (err)
		return fault_set(fault, -EOPNOTSUPP,
				 "cannot read " TYPES_PATH ": %s (system calls, process scopes and "
				 "the $ctx.v* fields take a kernel with CONFIG_DEBUG_INFO_BTF)",
				 strerror(-err));
	if (offsets->facts[fact] < 0)
		return fault_set(
			fault, -EOPNOTSUPP,
			"this kernel has no %s%s%s (Tally knows x86-64 kernels from 5.15 on)",
			place->type, place->member ? "." : "", place->member ?: "");
	return offsets->facts[fact];
}
