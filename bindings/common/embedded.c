#include "bindings/common/embedded.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <tally/handle.h>
#include <tally/vector.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/directory-tag.h"
#include "base/scoped.h"
#include "base/text.h"
#include "bindings/common/embedded-directory.h"
#include "bindings/common/process-tree.h"

/* A keeper may remove the directory at any step of joining, which then begins again. */
#define JOIN_ATTEMPTS 8

#define PLACE_COUNT 4

/* In a run directory, as the manual has it. */
#define STATE_JOURNAL "state.journal"

/* Where a tree's run directory may be, best first. Only the temporary ones that can be used. */
struct places {
	char *paths[PLACE_COUNT];
	size_t count;
};

static struct {
	char path[PATH_MAX];
	pid_t root;
} joined;

static __attribute__((format(printf, 2, 3))) int fail(struct embedded_result *result,
						      const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result->text, sizeof(result->text), format, arguments);
	va_end(arguments);
	return -1;
}

static bool daemon_answers(const char *rundir)
{
	AUTO_CLOSE int fd = -1;

	return tally_open_socket(rundir, &fd) == TALLY_OK;
}

/* ---- The directory */

static bool everybody_can_enter(const char *absolute_path)
{
	AUTO_FREE char *copy = strdup(absolute_path);
	struct stat status;

	for (char *path = copy; path && strcmp(path, "/") != 0; path = dirname(path))
		if (stat(path, &status) < 0 || !(status.st_mode & S_IXOTH))
			return false;
	return true;
}

/* With @replaced in the name, a worker that is pointed at another daemon stays apart. */
static void find_places(struct places *places, struct tree_root root, const char *replaced)
{
	const char *parents[PLACE_COUNT] = { secure_getenv("TMPDIR"), "/tmp", "/dev/shm",
					     "/var/tmp" };
	uint64_t digest = digest_bytes(DIGEST_START, replaced, strlen(replaced));
	struct stat namespace = { 0 };

	/* Containers repeat process IDs, and may share a temporary directory. */
	stat("/proc/self/ns/pid", &namespace);
	digest = digest_number(digest_number(digest, namespace.st_ino), root.start_time);
	digest = digest_number(digest, geteuid());
	for (size_t i = 0; i < PLACE_COUNT; i++) {
		AUTO_FREE char *parent = parents[i] ? realpath(parents[i], NULL) : NULL;

		/* Root's workers often become another user, whom a private TMPDIR locks out. */
		if (parent && faccessat(AT_FDCWD, parent, W_OK | X_OK, AT_EACCESS) == 0 &&
		    (geteuid() != 0 || everybody_can_enter(parent)) &&
		    asprintf(&places->paths[places->count], "%s/tally-embedded-%d-%016" PRIx64,
			     parent, root.pid, digest) > 0)
			places->count++;
	}
}

static void places_destroy(struct places *places)
{
	for (size_t i = 0; i < places->count; i++)
		free(places->paths[i]);
}

static bool is_ours(const struct stat *status)
{
	return S_ISDIR(status->st_mode) && status->st_uid == geteuid() &&
	       !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* NULL if no relative has made one. */
static const char *existing_place(const struct places *places)
{
	struct stat status;

	for (size_t i = 0; i < places->count; i++)
		if (lstat(places->paths[i], &status) == 0 && is_ours(&status))
			return places->paths[i];
	return NULL;
}

static int open_directory(const char *path)
{
	mode_t mode = geteuid() == 0 ? 0711 : 0700;
	struct stat status;

	if (mkdir(path, mode) < 0 && errno != EEXIST)
		return -errno;

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (!is_ours(&status))
		return -EPERM;
	return fchmod(fd, mode) < 0 ? -errno : take_fd(&fd);
}

/* -ENOENT if the file was removed while this waited. */
static int open_locked(int directory, const char *name, int flags, int operation)
{
	AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | flags, 0644);
	struct stat status;

	if (fd < 0 || embedded_lock(fd, operation) < 0 || fstat(fd, &status) < 0)
		return -errno;
	return status.st_nlink ? take_fd(&fd) : -ENOENT;
}

/*
 * Keeps the lock for good. A mapping holds it through the closing of every descriptor, by which
 * programs go to the background; on overlayfs only the descriptor does.
 */
static void stay_member(int fd)
{
	(void)mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
}

/* ---- The keeper */

char *embedded_find_program(const char *name)
{
	Dl_info library;
	AUTO_FREE char *folder =
		dladdr((void *)tally_attach, &library) ? realpath(library.dli_fname, NULL) : NULL;
	AUTO_FREE char *path = NULL;

	if (!folder || asprintf(&path, "%s/" BINDIR_FROM_LIBDIR "/%s", dirname(folder), name) < 0)
		return NULL;
	return access(path, X_OK) == 0 ? TAKE(path) : NULL;
}

/* What is preloaded, such as a profiler, is meant for the program. The strings are borrowed. */
static char **keeper_environment(void)
{
	size_t count = 0;

	while (environ && environ[count])
		count++;

	char **variables = calloc(count + 1, sizeof(*variables));

	for (size_t from = 0, to = 0; variables && from < count; from++)
		if (!starts_with(environ[from], "LD_PRELOAD="))
			variables[to++] = environ[from];
	return variables;
}

/* Gives an errno. The keeper gets a session of its own, and none of the program's descriptors. */
static int spawn_keeper(pid_t *pid, const char *path, pid_t root, int report)
{
	AUTO_FREE char *installed = embedded_find_program(EMBEDDED_KEEPER);
	AUTO_FREE char **environment = keeper_environment();
	char root_text[16];
	char *words[] = { installed ?: EMBEDDED_KEEPER, (char *)path, root_text, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int err = ENOMEM;

	snprintf(root_text, sizeof(root_text), "%d", root);
	posix_spawnattr_init(&attributes);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&files);
	if (environment && !posix_spawn_file_actions_adddup2(&files, report, STDERR_FILENO) &&
	    !posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0) &&
	    !posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO) &&
	    !posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1))
		err = posix_spawnp(pid, words[0], &files, &attributes, words, environment);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return err;
}

/* The keeper reports one line, which is empty once the daemons serve. */
static int start_keeper(const char *path, pid_t root, struct embedded_result *result)
{
	char report[1024] = "";
	size_t length = 0;
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(result, "cannot make a pipe: %m");

	AUTO_CLOSE int reader = ends[0];
	int err = spawn_keeper(&pid, path, root, ends[1]);

	close(ends[1]);
	if (err)
		return fail(result,
			    "cannot start " EMBEDDED_KEEPER
			    " from Tally's installation or from PATH: %s",
			    strerror(err));
	for (ssize_t count = 1; count > 0 && !strchr(report, '\n');) {
		count = TEMP_FAILURE_RETRY(
			read(reader, report + length, sizeof(report) - 1 - length));
		length += count > 0 ? count : 0;
	}
	/* It has forked, so that it is no child that the program would wait for. */
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	if (*report == '\n')
		return 0;
	report[strcspn(report, "\n")] = '\0';
	return fail(result, "%s", *report ? report : EMBEDDED_KEEPER " ended before it was ready");
}

/* ---- Joining */

/* 0; -ENOENT to try again; or -1, with the cause in @result. */
static int join(const char *path, pid_t root, struct embedded_result *result)
{
	AUTO_CLOSE int directory = open_directory(path);
	AUTO_CLOSE int members =
		directory < 0 ? directory
			      : open_locked(directory, EMBEDDED_MEMBERS_FILE, O_CREAT, LOCK_SH);
	AUTO_CLOSE int start =
		members < 0 ? members
			    : open_locked(directory, EMBEDDED_START_FILE, O_CREAT, LOCK_EX);

	if (start < 0) {
		fail(result, "cannot use %s: %s", path, strerror(-start));
		return start == -ENOENT ? -ENOENT : -1;
	}
	fchmod(members, 0644);

	int err = daemon_answers(path) ? 0 : start_keeper(path, root, result);

	/* Closing would not be enough, if another thread has forked meanwhile. */
	embedded_lock(start, LOCK_UN);
	if (!err)
		stay_member(take_fd(&members));
	else if (embedded_lock(members, LOCK_EX | LOCK_NB) == 0)
		embedded_remove(path);
	return err;
}

/* A program that a member has started finds the embedded default in TALLY_RUNDIR. */
static bool join_inherited(const char *path, struct embedded_result *result)
{
	AUTO_CLOSE int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* First the lock, or the keeper could leave just after its daemon has answered. */
	AUTO_CLOSE int members = open_locked(directory, EMBEDDED_MEMBERS_FILE, 0, LOCK_SH);

	if (members < 0 || !daemon_answers(path))
		return false;
	stay_member(take_fd(&members));
	snprintf(result->text, sizeof(result->text), "%s", path);
	result->outcome = EMBEDDED_JOINED;
	return true;
}

static void join_or_start(const char *path, pid_t root, struct embedded_result *result)
{
	int err = -ENOENT;

	for (int attempt = 0; err == -ENOENT && attempt < JOIN_ATTEMPTS; attempt++)
		err = join(path, root, result);
	if (!err && setenv("TALLY_RUNDIR", path, 1) < 0)
		err = fail(result, "cannot set TALLY_RUNDIR: %m");
	if (!err)
		snprintf(result->text, sizeof(result->text), "%s", path);
	result->outcome = err ? EMBEDDED_FAILED : EMBEDDED_JOINED;
}

/*
 * Whether a daemon that does not answer is only away, and has the counts of this process's
 * relatives. Each attach writes to its journal.
 */
static bool has_served_tree(const char *rundir, struct tree_root root)
{
	AUTO_CLOSE int directory = open(rundir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat journal;

	if (fstatat(directory, STATE_JOURNAL, &journal, 0) < 0)
		return false;
	if (tree_is_inherited())
		return true;

	int64_t written_ago = (int64_t)wall_clock_now() -
			      journal.st_mtim.tv_sec * (int64_t)NS_PER_S - journal.st_mtim.tv_nsec;
	uint64_t begun_by = (root.start_time + 1) * (NS_PER_S / sysconf(_SC_CLK_TCK));

	return root.pid != getpid() && root.start_time &&
	       written_ago < (int64_t)(clock_now(CLOCK_BOOTTIME) - begun_by);
}

static void ensure_daemon(struct tree_root root, struct embedded_result *result)
{
	__attribute__((cleanup(places_destroy))) struct places places = { 0 };
	const char *setting = secure_getenv("TALLY_EMBEDDED");
	const char *rundir = tally_get_rundir();

	/* Or libtally would count in a `tallyctl run` above, which no scrape could find. */
	if (directory_tag_inherited())
		(void)setenv("TALLY_RUNDIR", rundir, 0);
	*result = (struct embedded_result){ EMBEDDED_UNNEEDED, "" };
	if (setting && strcmp(setting, "0") == 0)
		return;
	result->outcome = EMBEDDED_FAILED;
	if (setting && *setting && strcmp(setting, "1") != 0) {
		fail(result, "TALLY_EMBEDDED is 0 or 1, not '%s'", setting);
		return;
	}

	find_places(&places, root, rundir);

	/* A tree stays together, even if a daemon has come since its first worker looked. */
	const char *path = existing_place(&places);

	if (!path && join_inherited(rundir, result))
		return;
	if (!path && !(setting && *setting) &&
	    (daemon_answers(rundir) || has_served_tree(rundir, root))) {
		result->outcome = EMBEDDED_UNNEEDED;
		return;
	}
	if (path || places.count)
		join_or_start(path ?: places.paths[0], root.pid, result);
	else
		fail(result, "no temporary directory can be written to; set TMPDIR to one");
}

void embedded_ensure_daemon(bool is_worker, struct embedded_result *result)
{
	struct tree_root root = tree_root_find(is_worker);

	ensure_daemon(root, result);
	tree_make_secret();
	if (result->outcome != EMBEDDED_JOINED) {
		tree_join(root);
		return;
	}
	memcpy(joined.path, result->text, sizeof(joined.path));
	joined.root = root.pid;
}

void embedded_revive(void)
{
	struct embedded_result unused;

	if (joined.root && !daemon_answers(joined.path))
		join(joined.path, joined.root, &unused);
}
