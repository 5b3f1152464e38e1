#include "consumerd/follow/files.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/read-file.h"
#include "base/scoped.h"
#include "base/text.h"
#include "consumerd/follow/stamp.h"
#include "kernel/pmu/tasks.h"
#include "rules/probe-location.h"

/* Of a scope, that are asked for their roots. */
#define MOST_PROCESSES 16384

typedef ARRAY(uint32_t) pids_t;

void probed_files_release(struct probed_files *files)
{
	array_for_each (file, files)
		free(file->path);
	array_for_each (destination, &files->destinations)
		destination_release(destination);
	free(files->items);
	free(files->destinations.items);
}

/* Two containers of one image show a file on two devices, and two probes would each count both. */
static bool has_file(const struct probed_files *files, const struct stat *about)
{
	array_for_each (file, files)
		if ((file->device == about->st_dev && file->inode == about->st_ino) ||
		    ((uint32_t)file->inode == (uint32_t)about->st_ino &&
		     file->changed_at == digest_last_change(about)))
			return true;
	return false;
}

/* @file has its flags. */
static int add_file(struct probed_files *files, struct probed_file file, const char *path,
		    const struct stat *about)
{
	if (has_file(files, about))
		return 0;
	file.device = about->st_dev;
	file.inode = about->st_ino;
	file.stamp = stamp_of(path, about);
	file.changed_at = digest_last_change(about);
	if (!array_reserve(files, 1) || !(file.path = strdup(path)))
		return -ENOMEM;
	files->items[files->count++] = file;
	return 0;
}

static int look_in_root(struct probed_files *files, const char *root, const char *path,
			struct path_visitor *visitor)
{
	struct path_walk walk;
	int err = path_walk(&walk, root, path, visitor);

	if (err && err != -ENOENT) {
		files->is_obstructed |= !*root;
		return 0;
	}
	if (!array_reserve(&files->destinations, 1))
		return -ENOMEM;

	struct destination *destination = &files->destinations.items[files->destinations.count++];

	if (!destination_init(destination, &walk, path))
		return -ENOMEM;
	destination->is_foreign = *root;
	return err ? 0
		   : add_file(files, (struct probed_file){ .is_foreign = *root },
			      *walk.reached ? walk.reached : "/", &walk.about);
}

static int read_pids(pids_t *pids, const char *path)
{
	AUTO_STREAM list = fopen(path, "re");
	char word[16];

	while (list && pids->count < MOST_PROCESSES && fscanf(list, "%15s", word) == 1)
		if (!array_append(pids, (uint32_t)strtoul(word, NULL, 10)))
			return -ENOMEM;
	return 0;
}

static int list_members(pids_t *pids, char *cgroup)
{
	FTS *tree =
		fts_open((char *[]){ cgroup, NULL },
			 FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	int err = tree ? 0 : -ENOMEM;

	for (const FTSENT *entry; !err && (entry = fts_read(tree));) {
		size_t count = pids->count;
		char path[PATH_MAX];

		if (entry->fts_info != FTS_D)
			continue;
		snprintf(path, sizeof(path), "%s/cgroup.procs", entry->fts_path);
		/* It may be any directory at all, which the rule's trial then refuses. */
		if (access(path, F_OK) || count == MOST_PROCESSES)
			fts_set(tree, (FTSENT *)entry, FTS_SKIP);
		else
			err = read_pids(pids, path);
	}
	if (tree)
		fts_close(tree);
	return err;
}

static int list_scope(pids_t *pids, const Tracer__Query *query)
{
	if (*query->cgroup)
		return list_members(pids, query->cgroup);

	struct tasks processes = { 0 };
	int err = query->pid ? tasks_find_processes(&processes, (pid_t)query->pid) : 0;

	for (size_t i = 0; !err && i < processes.count && i < MOST_PROCESSES; i++)
		err = array_append(pids, processes.items[i]) ? 0 : -ENOMEM;
	free(processes.items);
	return err ? -ENOMEM : 0;
}

/* The same for two processes if every path means the same to them. 0 for one that has gone. */
static uint64_t view_of(const char *process)
{
	char path[64];
	struct stat mounts;
	struct stat root;

	snprintf(path, sizeof(path), "/proc/%s/ns/mnt", process);
	if (stat(path, &mounts))
		return 0;
	snprintf(path, sizeof(path), "/proc/%s/root", process);
	if (stat(path, &root))
		return 0;
	return digest_number(digest_number(digest_number(DIGEST_START, mounts.st_ino), root.st_dev),
			     root.st_ino);
}

static int look_in_scope(struct probed_files *files, const pids_t *pids, const char *path,
			 struct path_visitor *visitor)
{
	ARRAY(uint64_t) views = { 0 };
	int err = array_append(&views, view_of("self")) ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < pids->count; i++) {
		char process[16];
		char root[32];

		snprintf(process, sizeof(process), "%" PRIu32, pids->items[i]);

		uint64_t view = view_of(process);

		if (!view || array_find(&views, &view, array_compare_uint64))
			continue;
		snprintf(root, sizeof(root), "/proc/%s/root", process);
		err = array_append(&views, view) ? look_in_root(files, root, path, visitor)
						 : -ENOMEM;
		array_sort(&views, array_compare_uint64);
	}
	free(views.items);
	return err;
}

int probed_files_find_current(struct probed_files *files, const Tracer__Query *query,
			      struct path_visitor *visitor)
{
	struct probe_location location;
	pids_t pids = { 0 };

	if (probe_location_parse(RULE_KERNEL_UPROBE, query->location, &location)) {
		files->is_obstructed = true;
		return 0;
	}

	int err = look_in_root(files, "", location.path, visitor) ?: list_scope(&pids, query);

	if (!err && pids.count)
		err = look_in_scope(files, &pids, location.path, visitor);
	free(pids.items);
	return err;
}

static bool is_file(const Tracer__File *file, const struct stat *about)
{
	return file->device == about->st_dev && file->inode == about->st_ino;
}

bool probed_file_is_unchanged(const struct probed_file *file)
{
	struct stat about;

	return stat(file->path, &about) == 0 && stamp_of(file->path, &about) == file->stamp;
}

bool file_is_reachable(const Tracer__File *file)
{
	struct stat about;

	return stat(file->path, &about) == 0 && is_file(file, &about);
}

struct scan {
	struct probed_files *files;
	const Tracer__Query *query;
	bool discovers;
};

/* What a line of /proc/PID/maps says of the inode is a hint, since overlays differ there. */
static bool is_of_interest(const struct scan *scan, uint64_t inode,
			   const struct loaded_file *mapped)
{
	for (size_t i = 0; i < scan->query->n_files; i++)
		if ((uint32_t)scan->query->files[i]->inode == (uint32_t)inode)
			return true;
	array_for_each (destination, &scan->files->destinations)
		if (scan->discovers && origin_is_possible(destination, mapped))
			return true;
	return ends_with(mapped->path, DELETED);
}

static struct probed_file earlier_like(const Tracer__File *known)
{
	return (struct probed_file){ .is_earlier = true,
				     .is_foreign = known->is_foreign,
				     .is_presumed = known->is_presumed,
				     .was_known = true };
}

static int consider(const struct scan *scan, const char *path, struct loaded_file *mapped)
{
	if (stat(path, &mapped->about) || has_file(scan->files, &mapped->about))
		return 0;
	for (size_t i = 0; i < scan->query->n_files; i++)
		if (is_file(scan->query->files[i], &mapped->about))
			return add_file(scan->files, earlier_like(scan->query->files[i]), path,
					&mapped->about);
	array_for_each (destination, &scan->files->destinations) {
		enum origin origin = scan->discovers && origin_is_possible(destination, mapped)
					     ? origin_find(destination, mapped)
					     : ORIGIN_OTHER;
		struct probed_file file = { .is_earlier = true,
					    .is_foreign = destination->is_foreign,
					    .is_presumed = origin == ORIGIN_PRESUMED };

		if (origin != ORIGIN_OTHER)
			return add_file(scan->files, file, path, &mapped->about);
	}
	return 0;
}

/* A line of /proc/PID/maps. */
struct region {
	uint64_t start;
	uint64_t end;
	const char *access; /* as "r-xp" */
	uint64_t offset;
	uint64_t inode;
};

/* The regions so far that follow one another from one of a probed file. */
struct stretch {
	uint64_t inode; /* 0 for none */
	uint64_t end;
	uint64_t offset;     /* at which the last of the file's own ends */
	bool has_other_code; /* as when the file's has been moved to huge pages */
};

static void widen_alteration(struct probed_file *file, uint64_t from, uint64_t to)
{
	file->altered_from = file->altered_to ? MIN(file->altered_from, from) : from;
	file->altered_to = MAX(file->altered_to, to);
}

static struct probed_file *find_inode(const struct probed_files *files, uint64_t inode)
{
	array_for_each (file, files)
		if (inode && (uint32_t)file->inode == (uint32_t)inode)
			return file;
	return NULL;
}

/* The kernel sets no probe in code that is writable or is no longer the file's, and does not say.
 */
static void note_alteration(const struct scan *scan, struct stretch *stretch, struct region region)
{
	struct probed_file *file = find_inode(scan->files, region.inode);
	bool follows = stretch->inode && stretch->end == region.start;

	if (file && starts_with(region.access, "rwx"))
		widen_alteration(file, region.offset, region.offset + region.end - region.start);
	if (file && follows && stretch->inode == region.inode && stretch->has_other_code)
		widen_alteration(file, stretch->offset, region.offset);
	if (file) {
		*stretch = (struct stretch){ region.inode, region.end,
					     region.offset + region.end - region.start, false };
	} else if (follows && region.access[2] == 'x') {
		stretch->end = region.end;
		stretch->has_other_code = true;
	} else {
		stretch->inode = 0;
	}
}

static int scan_process(const struct scan *scan, const char *id)
{
	AUTO_FREE char *line = NULL;
	char process[32];
	char command[32] = "";
	char path[PATH_MAX];
	struct loaded_file mapped = { process, .command = command };
	struct stretch stretch = { 0 };
	size_t size = 0;
	int err = 0;

	snprintf(process, sizeof(process), "/proc/%.16s", id);
	if (scan->discovers)
		read_short_file(command, sizeof(command), "%s/comm", process);
	*strchrnul(command, '\n') = '\0';
	snprintf(path, sizeof(path), "%s/maps", process);

	AUTO_STREAM maps = fopen(path, "re");

	while (!err && maps && getline(&line, &size, maps) > 0) {
		char *rest = line;
		uint64_t start = strtoull(rest, &rest, 16);
		uint64_t end = strtoull(rest + 1, &rest, 16);
		int skipped = 0;

		(void)sscanf(rest, " %*4c %*s %*s %n", &skipped);
		if (!skipped)
			continue;

		const char *access = rest + 1;
		uint64_t offset = strtoull(access + strlen("r-xp"), NULL, 16);
		uint64_t inode = strtoull(rest + skipped, &rest, 10);

		note_alteration(scan, &stretch,
				(struct region){ start, end, access, offset, inode });
		rest += strspn(rest, " ");
		*strchrnul(rest, '\n') = '\0';
		mapped.path = rest;
		if (access[2] != 'x' || !is_of_interest(scan, inode, &mapped))
			continue;
		snprintf(path, sizeof(path), "%s/map_files/%" PRIx64 "-%" PRIx64, process, start,
			 end);
		err = consider(scan, path, &mapped);
	}
	return err;
}

/* Gives whether @known is accounted for without a scan, or -ENOMEM. */
static int recall(struct probed_files *files, const Tracer__File *known)
{
	struct stat about;

	array_for_each (found, files)
		if (found->device == known->device && found->inode == known->inode)
			return true;
	if (!known->is_earlier || stat(known->path, &about) || !is_file(known, &about))
		return false;
	return add_file(files, earlier_like(known), known->path, &about) ?: true;
}

int probed_files_find_earlier(struct probed_files *files, const Tracer__Query *query,
			      bool discovers)
{
	struct scan scan = { files, query, discovers };
	bool must_scan = discovers;
	int err = 0;

	for (size_t i = 0; i < query->n_files; i++) {
		int is_found = recall(files, query->files[i]);

		if (is_found < 0)
			return is_found;
		must_scan |= !is_found;
	}

	AUTO_DIRECTORY processes = must_scan ? opendir("/proc") : NULL;

	for (const struct dirent *entry; !err && processes && (entry = readdir(processes));)
		if (*entry->d_name >= '1' && *entry->d_name <= '9')
			err = scan_process(&scan, entry->d_name);
	return err;
}
