/*
 * tracefs is the file system in which the kernel describes its tracepoints. This reaches it whether
 * or not it is mounted, and leaves the machine's mounts alone.
 */
#pragma once

/*
 * A descriptor of its top directory, for openat(), or -errno. If none is mounted that this process
 * may read, it is of a mount that is attached nowhere, which takes CAP_SYS_ADMIN.
 */
int tracefs_root_open(void);

/* The config of a PERF_TYPE_TRACEPOINT event; -ENOENT if there is none, or another -errno. */
int tracepoint_id_read(int root, const char *provider, const char *name);
