#include "kernel/pmu/threads.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int threads_add(struct threads *threads, pid_t id)
{
	pid_t *ids = reallocarray(threads->ids, threads->count + 1, sizeof(*ids));

	if (!ids)
		return -ENOMEM;
	threads->ids = ids;
	threads->ids[threads->count++] = id;
	return 0;
}

/* /proc may belong to another PID namespace, where the same numbers mean other processes. */
static bool is_thread_of(pid_t pid, pid_t id)
{
	return tgkill(pid, id, 0) == 0 || errno == EPERM;
}

int threads_add_process(struct threads *threads, pid_t pid)
{
	char path[sizeof("/proc/-2147483648/task")];
	int err = threads_add(threads, pid);

	if (err)
		return err;
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *directory = opendir(path);

	/* If the process is gone or hidden, opening its event says which. */
	if (!directory)
		return errno == ENOENT || errno == ESRCH || errno == EACCES || errno == EPERM
			       ? 0
			       : -errno;
	if (!is_thread_of(pid, pid))
		err = -ESRCH;
	for (const struct dirent *entry; !err && (entry = readdir(directory));) {
		pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);

		if (id > 0 && id != pid && is_thread_of(pid, id))
			err = threads_add(threads, id);
	}
	closedir(directory);
	return err;
}

static int compare_ids(const void *left, const void *right)
{
	return *(const pid_t *)left - *(const pid_t *)right;
}

bool threads_are_outdated(struct threads *threads, pid_t pid)
{
	struct threads now = { 0 };
	int err = threads_add_process(&now, pid);
	bool is_outdated = err && err != -ESRCH;

	qsort(threads->ids, threads->count, sizeof(pid_t), compare_ids);
	for (size_t i = 0; !is_outdated && i < now.count; i++)
		is_outdated = !bsearch(&now.ids[i], threads->ids, threads->count, sizeof(pid_t),
				       compare_ids);
	free(now.ids);
	return is_outdated;
}
