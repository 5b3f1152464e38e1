#include "consumerd/bpf/maps.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/scoped.h"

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

int map_new_constant(const char *name, const void *data, uint32_t value_size, uint32_t count)
{
	size_t size = (size_t)value_size * count;
	AUTO_CLOSE int map = map_new_shared(name, value_size, count);

	if (map < 0)
		return map;

	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	if (memory == MAP_FAILED)
		return -errno;
	memcpy(memory, data, size);
	munmap(memory, size);
	return take_fd(&map);
}

int map_new_hash(const char *name, uint32_t key_size, uint32_t count)
{
	return bpf_map_create(BPF_MAP_TYPE_HASH, name, key_size, sizeof(uint64_t), count, NULL);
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
