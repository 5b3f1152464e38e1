#include "consumerd/server/farewell.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdbool.h>

#include "base/scoped.h"
#include "consumerd/grow.h"

#define FEW_LINKS 8

/* Ascending, as /proc lists them. */
struct descriptors {
	int *items;
	size_t count;
};

static bool is_link(DIR *directory, const char *name)
{
	char target[32] = "";

	return readlinkat(dirfd(directory), name, target, sizeof(target) - 1) > 0 &&
	       fnmatch("anon_inode:bpf[-_]link", target, 0) == 0;
}

/* Asking the kernel also finds those that a worker is closing, or has yet to hand over. */
static void list_links(struct descriptors *links)
{
	DIR *directory = opendir("/proc/self/fd");

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (is_link(directory, entry->d_name) &&
		    !GROW(links->items, links->count, links->count + 1))
			links->items[links->count++] = (int)strtol(entry->d_name, NULL, 10);
	closedir(directory);
}

/* Its stdin ends with its parent. Without stderr, it keeps no reader of a pipe waiting. */
static _Noreturn void hold(const struct descriptors *links, int lifeline)
{
	unsigned int next = STDIN_FILENO + 1;
	char byte;

	dup2(lifeline, STDIN_FILENO);
	for (size_t i = 0; i < links->count; i++) {
		unsigned int link = links->items[i];

		if (link > next)
			close_range(next, link - 1, 0);
		next = link + 1;
	}
	close_range(next, ~0U, 0);
	while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
		continue;
	_exit(EXIT_SUCCESS);
}

void farewell_to_links(void)
{
	struct descriptors links = { 0 };
	int ends[2];

	list_links(&links);
	if (links.count > FEW_LINKS && pipe2(ends, O_CLOEXEC) == 0) {
		if (fork() == 0)
			hold(&links, ends[0]);
		/* The other end stays open until this process exits. */
		close(ends[0]);
	}
	free(links.items);
}
