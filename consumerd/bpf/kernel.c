#include "consumerd/bpf/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/scoped.h"
#include "kernel/catalogue/catalogue.h"
#include "kernel/catalogue/syscall-abi.h"

static const char *remedy_for(int err)
{
	switch (-err) {
	case EPERM:
	case EACCES:
		return " (tally-consumerd needs root, or CAP_BPF and CAP_PERFMON, and a kernel "
		       "that is not locked down)";
	case ENOSYS:
	case EINVAL:
	case EOPNOTSUPP:
		return " (this takes Linux 5.15 or later, with CONFIG_BPF_SYSCALL and "
		       "CONFIG_BPF_EVENTS)";
	case EMFILE:
		return " (raise tally-consumerd's limit on open files)";
	case ENOMEM:
		return " (lower the channel's maximum key count, or raise tally-consumerd's limit "
		       "on memory)";
	default:
		return "";
	}
}

int fault_from_call(struct fault *fault, int err, const char *doing)
{
	return fault_set(fault, err, "cannot %s: %s%s", doing, strerror(-err), remedy_for(err));
}

DEFINE_AUTO(btf, btf__free)

static int new_array(enum bpf_map_type type, const char *name, uint32_t value_size, uint32_t count,
		     uint32_t flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);

	return bpf_map_create(type, name, sizeof(uint32_t), value_size, count, &options);
}

int map_new_array(enum bpf_map_type type, const char *name, uint32_t value_size, uint32_t count)
{
	return new_array(type, name, value_size, count, 0);
}

int map_new_shared(const char *name, uint32_t value_size, uint32_t count)
{
	return new_array(BPF_MAP_TYPE_ARRAY, name, value_size, count, BPF_F_MMAPABLE);
}

int map_new_inner(const char *name, uint32_t value_size, uint32_t count)
{
	return new_array(BPF_MAP_TYPE_ARRAY, name, value_size, count,
			 BPF_F_MMAPABLE | BPF_F_INNER_MAP);
}

int map_new_outer(const char *name, uint32_t value_size, uint32_t count)
{
	AUTO_CLOSE int like = map_new_inner(name, value_size, 1);

	if (like < 0)
		return like;
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = like);

	return bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, name, sizeof(uint32_t), sizeof(int),
			      count, &options);
}

void *map_memory(int map, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int map_new_constant(const char *name, const void *data, uint32_t value_size, uint32_t count)
{
	size_t size = (size_t)value_size * count;
	AUTO_CLOSE int map = map_new_shared(name, value_size, count);

	if (map < 0)
		return map;

	void *memory = map_memory(map, size);

	if (!memory)
		return -errno;
	memcpy(memory, data, size);
	munmap(memory, size);
	return take_fd(&map);
}

int map_new_task_storage(const char *name, uint32_t value_size)
{
	/* The kernel wants to be told the types of this kind of map. */
	AUTO(btf) types = btf__new_empty();

	if (!types)
		return -ENOMEM;

	int key = btf__add_int(types, "int", sizeof(int), BTF_INT_SIGNED);
	int value = key < 0 ? key : btf__add_array(types, key, key, value_size / sizeof(int));
	int err = value < 0 ? value : btf__load_into_kernel(types);

	if (err)
		return err;
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC,
		    .btf_fd = btf__fd(types), .btf_key_type_id = key, .btf_value_type_id = value);

	return bpf_map_create(BPF_MAP_TYPE_TASK_STORAGE, name, sizeof(int), value_size, 0,
			      &options);
}

/*
 * The kernel runs each of them under rcu_read_lock(), even at a uprobe, and ends an update of a map
 * of maps with synchronize_rcu(). membarrier() would refuse with nohz_full, and not wait on one
 * CPU.
 */
int outwait_programs(void)
{
	AUTO_CLOSE int inner = map_new_inner("tally_wait", sizeof(int), 1);
	AUTO_CLOSE int outer = inner < 0 ? inner : map_new_outer("tally_wait", sizeof(int), 1);

	return outer < 0 ? outer : bpf_map_update_elem(outer, &(uint32_t){ 0 }, &inner, BPF_ANY);
}

#define TYPES_PATH "/sys/kernel/btf/vmlinux"

/* Members are looked for inside anonymous ones too, of which there are never this many. */
#define MOST_PENDING 64

static const struct place {
	unsigned int kind;
	const char *type;
	const char *member; /* of a structure: "" for its ID, and NULL for its size */
} places[KERNEL_FACT_COUNT] = {
	/* A task begins with this structure. */
	[TASK_STATUS] = { BTF_KIND_STRUCT, "thread_info", SYSCALL_COMPAT_MEMBER },
	[TASK_GROUP_LEADER] = { BTF_KIND_STRUCT, "task_struct", "group_leader" },
	[TASK_REAL_PARENT] = { BTF_KIND_STRUCT, "task_struct", "real_parent" },
	[TASK_START_TIME] = { BTF_KIND_STRUCT, "task_struct", "start_time" },
	[TASK_START_SINCE_BOOT] = { BTF_KIND_STRUCT, "task_struct", "start_boottime" },
	[TASK_THREAD_PID] = { BTF_KIND_STRUCT, "task_struct", "thread_pid" },
	[TASK_CRED] = { BTF_KIND_STRUCT, "task_struct", "cred" },
	[TASK_NAME] = { BTF_KIND_STRUCT, "task_struct", "comm" },
	[TASK_MEMORY] = { BTF_KIND_STRUCT, "task_struct", "mm" },
	[MEMORY_ENVIRONMENT_END] = { BTF_KIND_STRUCT, "mm_struct", "env_end" },
	[MEMORY_ARGUMENTS] = { BTF_KIND_STRUCT, "mm_struct", "arg_start" },
	[TASK_FILE_SYSTEM] = { BTF_KIND_STRUCT, "task_struct", "fs" },
	[FILE_SYSTEM_ROOT] = { BTF_KIND_STRUCT, "fs_struct", "root" },
	[TASK_FILES] = { BTF_KIND_STRUCT, "task_struct", "files" },
	[FILES_TABLE] = { BTF_KIND_STRUCT, "files_struct", "fdt" },
	[TABLE_FILES] = { BTF_KIND_STRUCT, "fdtable", "fd" },
	[PID_LEVEL] = { BTF_KIND_STRUCT, "pid", "level" },
	[PID_NUMBERS] = { BTF_KIND_STRUCT, "pid", "numbers" },
	[CRED_USER_NS] = { BTF_KIND_STRUCT, "cred", "user_ns" },
	[NAMESPACE_UID_MAP] = { BTF_KIND_STRUCT, "user_namespace", "uid_map" },
	[NAMESPACE_GID_MAP] = { BTF_KIND_STRUCT, "user_namespace", "gid_map" },
	[ID_MAP_COUNT] = { BTF_KIND_STRUCT, "uid_gid_map", "nr_extents" },
	[ID_MAP_EXTENTS] = { BTF_KIND_STRUCT, "uid_gid_map", "extent" },
	[ID_MAP_FORWARD] = { BTF_KIND_STRUCT, "uid_gid_map", "forward" },
	[REGISTERS_SYSCALL] = { BTF_KIND_STRUCT, "pt_regs", SYSCALL_NUMBER_MEMBER },
	[CGROUP_NODE] = { BTF_KIND_STRUCT, "cgroup", "kn" },
	[CGROUP_ROOT] = { BTF_KIND_STRUCT, "cgroup", "root" },
	[CGROUP_ROOT_NUMBER] = { BTF_KIND_STRUCT, "cgroup_root", "hierarchy_id" },
	[NODE_ID] = { BTF_KIND_STRUCT, "kernfs_node", "id" },
	[EXEC_FILE] = { BTF_KIND_STRUCT, "linux_binprm", "file" },
	[EXEC_PATH] = { BTF_KIND_STRUCT, "linux_binprm", "interp" }, /* even for a script */
	[FILE_PATH] = { BTF_KIND_STRUCT, "file", "f_path" },
	[FILE_INODE] = { BTF_KIND_STRUCT, "file", "f_inode" },
	[PATH_ENTRY] = { BTF_KIND_STRUCT, "path", "dentry" },
	[ENTRY_NAME] = { BTF_KIND_STRUCT, "dentry", "d_name" },
	[NAME_TEXT] = { BTF_KIND_STRUCT, "qstr", "name" },
	[INODE_NUMBER] = { BTF_KIND_STRUCT, "inode", "i_ino" },
	[TASK_GROUP_ID] = { BTF_KIND_STRUCT, "task_struct", "tgid" },
	[MEMORY_MAPLE_TREE] = { BTF_KIND_STRUCT, "mm_struct", "mm_mt" },
	[MEMORY_RED_BLACK_TREE] = { BTF_KIND_STRUCT, "mm_struct", "mm_rb" },
	[MAPLE_ROOT] = { BTF_KIND_STRUCT, "maple_tree", "ma_root" },
	[MAPLE_SLOTS] = { BTF_KIND_STRUCT, "maple_range_64", "slot" },
	[MAPLE_GAP_SLOTS] = { BTF_KIND_STRUCT, "maple_arange_64", "slot" },
	[MAPPING_START] = { BTF_KIND_STRUCT, "vm_area_struct", "vm_start" },
	[MAPPING_END] = { BTF_KIND_STRUCT, "vm_area_struct", "vm_end" },
	[MAPPING_FLAGS] = { BTF_KIND_STRUCT, "vm_area_struct", "vm_flags" },
	[MAPPING_PAGE] = { BTF_KIND_STRUCT, "vm_area_struct", "vm_pgoff" },
	[MAPPING_FILE] = { BTF_KIND_STRUCT, "vm_area_struct", "vm_file" },
	[MAPPING_PRIVATE] = { BTF_KIND_STRUCT, "vm_area_struct", "vm_private_data" },
	[MAPPING_NODE] = { BTF_KIND_STRUCT, "vm_area_struct", "vm_rb" },
	[INODE_FILE_SYSTEM] = { BTF_KIND_STRUCT, "inode", "i_sb" },
	[INODE_SIZE] = { BTF_KIND_STRUCT, "inode", "i_size" },
	[INODE_MODIFIED] = { BTF_KIND_STRUCT, "inode", "i_mtime" },
	[INODE_HIDDEN_MODIFIED] = { BTF_KIND_STRUCT, "inode", "__i_mtime" },
	[INODE_MODIFIED_SECONDS] = { BTF_KIND_STRUCT, "inode", "i_mtime_sec" },
	[INODE_MODIFIED_NANOSECONDS] = { BTF_KIND_STRUCT, "inode", "i_mtime_nsec" },
	[ENTRY_PARENT] = { BTF_KIND_STRUCT, "dentry", "d_parent" },
	[PATH_MOUNT] = { BTF_KIND_STRUCT, "path", "mnt" },
	[MOUNT_ROOT] = { BTF_KIND_STRUCT, "vfsmount", "mnt_root" },
	[MOUNT_INNER] = { BTF_KIND_STRUCT, "mount", "mnt" },
	[MOUNT_PARENT] = { BTF_KIND_STRUCT, "mount", "mnt_parent" },
	[MOUNT_POINT] = { BTF_KIND_STRUCT, "mount", "mnt_mountpoint" },
	[MOUNT_ID] = { BTF_KIND_STRUCT, "mount", "mnt_id" },
	[REGISTERS_STACK_POINTER] = { BTF_KIND_STRUCT, "pt_regs", "sp" },
	[PERF_EVENT_HARDWARE] = { BTF_KIND_STRUCT, "perf_event", "hw" },
	[HARDWARE_INTERRUPTS] = { BTF_KIND_STRUCT, "hw_perf_event", "interrupts" },
	[HARDWARE_PERIOD] = { BTF_KIND_STRUCT, "hw_perf_event", "sample_period" },
	[HARDWARE_TIMER] = { BTF_KIND_STRUCT, "hw_perf_event", "hrtimer" },
	[TIMER_DUE_TIME] = { BTF_KIND_STRUCT, "hrtimer", "_softexpires" },
	[TASK_CGROUPS] = { BTF_KIND_STRUCT, "task_struct", "cgroups" },
	[CGROUPS_UNIFIED] = { BTF_KIND_STRUCT, "css_set", "dfl_cgrp" },
	[NODE_NAME] = { BTF_KIND_STRUCT, "kernfs_node", "name" },
	[NODE_PARENT] = { BTF_KIND_STRUCT, "kernfs_node", "parent" },
	[NODE_GUARDED_PARENT] = { BTF_KIND_STRUCT, "kernfs_node", "__parent" },
	[MEMORY_PROGRAM] = { BTF_KIND_STRUCT, "mm_struct", "exe_file" },
	[TASK_THREAD] = { BTF_KIND_STRUCT, "task_struct", "thread" },
#ifdef __aarch64__
	[THREAD_POINTER] = { BTF_KIND_STRUCT, "thread_struct", "uw" }, /* which begins with it */
#else
	[THREAD_POINTER] = { BTF_KIND_STRUCT, "thread_struct", "fsbase" },
#endif
	[UPID_NAMESPACE] = { BTF_KIND_STRUCT, "upid", "ns" },
	[NAMESPACE_IDS] = { BTF_KIND_STRUCT, "pid_namespace", "idr" },
	[IDS_TREE] = { BTF_KIND_STRUCT, "idr", "idr_rt" },
	[TREE_HEAD] = { BTF_KIND_STRUCT, "xarray", "xa_head" },
	[TREE_NODE_SHIFT] = { BTF_KIND_STRUCT, "xa_node", "shift" },
	[TREE_NODE_SLOTS] = { BTF_KIND_STRUCT, "xa_node", "slots" },
	[PID_TASKS] = { BTF_KIND_STRUCT, "pid", "tasks" },
	[TASK_PID_LINKS] = { BTF_KIND_STRUCT, "task_struct", "pid_links" },
	/* A cgroup begins with this structure. */
	[CGROUP_PARENT] = { BTF_KIND_STRUCT, "cgroup_subsys_state", "parent" },
	[TASK_ID] = { BTF_KIND_STRUCT, "task_struct", "pid" },
	[TASK_PROBES] = { BTF_KIND_STRUCT, "task_struct", "utask" },
	[PROBES_DEPTH] = { BTF_KIND_STRUCT, "uprobe_task", "depth" },
	[UPID_SIZE] = { BTF_KIND_STRUCT, "upid", NULL },
	[REGISTERS_TYPE] = { BTF_KIND_STRUCT, "pt_regs", "" },
	[CAST_FUNCTION] = { BTF_KIND_FUNC, "bpf_rdonly_cast", NULL },
	[HOOK_FORK] = { BTF_KIND_TYPEDEF, "btf_trace_task_newtask", NULL },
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

			/* Past any qualifier or type tag. */
			int inner = member->name_off ? 0 : btf__resolve_type(types, member->type);

			if (inner > 0 && count < MOST_PENDING)
				pending[count++] = (struct part){ inner, offset };
		}
	}
	return -ENOENT;
}

/* In one pass over some 150,000 types, where libbpf would make one for each place. */
static void find_types(const struct btf *types, int ids[KERNEL_FACT_COUNT])
{
	/* The places are chained by their kind and the first letter of their type. */
	uint16_t first[NR_BTF_KINDS][UINT8_MAX + 1] = { 0 };
	uint16_t next[KERNEL_FACT_COUNT];

	for (int fact = 0; fact < KERNEL_FACT_COUNT; fact++) {
		uint16_t *chain = &first[places[fact].kind][(uint8_t)*places[fact].type];

		ids[fact] = -ENOENT;
		next[fact] = *chain;
		*chain = fact + 1;
	}
	for (int id = (int)btf__type_cnt(types) - 1; id > 0; id--) {
		const struct btf_type *type = btf__type_by_id(types, id);
		const char *name = btf__name_by_offset(types, type->name_off);

		if (!name || btf_kind(type) >= NR_BTF_KINDS)
			continue;
		for (int link = first[btf_kind(type)][(uint8_t)*name]; link; link = next[link - 1])
			if (strcmp(name, places[link - 1].type) == 0)
				ids[link - 1] = id;
	}
}

static int look_up(const struct btf *types, const struct place *place, int id)
{
	if (id < 0 || place->kind != BTF_KIND_STRUCT || (place->member && !*place->member))
		return id;
	return place->member ? find_member(types, id, place->member)
			     : (int)btf__type_by_id(types, id)->size;
}

/* The first kernels with that function do not let it take a number. */
static bool can_cast(int function, int type)
{
	const struct bpf_insn trial[] = {
		{ BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_1, BPF_REG_1, 0, 0 },
		{ BPF_ALU64 | BPF_MOV, BPF_REG_2, 0, 0, type },
		{ BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_KFUNC_CALL, 0, function },
		{ BPF_LDX | BPF_MEM | BPF_W, BPF_REG_0, BPF_REG_0, 0, 0 },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "tally_trial",
					       PROGRAM_LICENCE, trial, ARRAY_LENGTH(trial), NULL);

	return program >= 0;
}

void offsets_learn(struct offsets *offsets, const struct btf *types)
{
	int ids[KERNEL_FACT_COUNT];

	if (!types || offsets->is_loaded)
		return;
	find_types(types, ids);
	for (enum kernel_fact fact = 0; fact < KERNEL_FACT_COUNT; fact++)
		offsets->facts[fact] = look_up(types, &places[fact], ids[fact]);
	offsets->can_cast = offsets->facts[CAST_FUNCTION] >= 0 &&
			    can_cast(offsets->facts[CAST_FUNCTION], offsets->facts[REGISTERS_TYPE]);
	offsets->is_loaded = true;
}

static int load(struct offsets *offsets)
{
	struct btf *types = kernel_btf_read(TYPES_PATH);

	if (!types)
		return -errno;
	offsets_learn(offsets, types);
	btf__free(types);
	return 0;
}

int offsets_find(struct offsets *offsets, enum kernel_fact fact, struct fault *fault)
{
	const struct place *place = &places[fact];
	int err = offsets->is_loaded ? 0 : load(offsets);

	if (err)
		return fault_set(fault, -EOPNOTSUPP,
				 "cannot read " TYPES_PATH ": %s (system calls, process scopes, "
				 "stacks, samples, $app and most $ctx fields take a kernel with "
				 "CONFIG_DEBUG_INFO_BTF)",
				 strerror(-err));
	if (offsets->facts[fact] < 0)
		return fault_set(fault, -EOPNOTSUPP,
				 "this kernel has no %s%s%s (Tally knows x86-64 and arm64 kernels "
				 "from 5.15 on)",
				 place->type, place->member ? "." : "", place->member ?: "");
	return offsets->facts[fact];
}
