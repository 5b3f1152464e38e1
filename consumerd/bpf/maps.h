/* Makes BPF maps. Each of these gives a descriptor, or -errno. */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

/* With keys of 4 bytes, which index it. */
int map_new_array(enum bpf_map_type type, const char *name, uint32_t value_size, uint32_t count);

/* One that mmap() takes. */
int map_new_shared(const char *name, uint32_t value_size, uint32_t count);

/* With @data as its values. */
int map_new_constant(const char *name, const void *data, uint32_t value_size, uint32_t count);

/*
 * With values of 8 bytes. All of its memory is there from the start, so any context can add to it.
 */
int map_new_hash(const char *name, uint32_t key_size, uint32_t count);

/* A value for each task that is given one, which goes when the task does. */
int map_new_task_storage(const char *name, uint32_t value_size);
