#include "ctl/run/private-daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/directory-tag.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"

#define PROGRAM "tally-sessiond"
#define VARIABLE "TALLY_RUNDIR"
#define READY_FD 3

struct private_daemon {
	char *directory;
	pid_t pid;
	int stdin_pipe; /* the writing end; the daemon stops when this closes */
};

static bool everybody_can_reach(const char *absolute_path)
{
	AUTO_FREE char *copy = must(strdup(absolute_path));

	for (char *path = copy; strcmp(path, "/") != 0; path = dirname(path)) {
		struct stat status;

		if (stat(path, &status) < 0 || !(status.st_mode & S_IXOTH))
			return false;
	}
	return true;
}

/* Absolute, since the command may change its directory; NULL with errno if there is none. */
static char *temporary_directory(void)
{
	const char *wanted = getenv("TMPDIR");
	AUTO_FREE char *path = realpath(wanted && *wanted ? wanted : P_tmpdir, NULL);

	/* Root's commands often become another user, whom a private TMPDIR would lock out. */
	if (path && geteuid() == 0 && !everybody_can_reach(path) && access(P_tmpdir, W_OK) == 0)
		return realpath(P_tmpdir, NULL);
	return TAKE(path);
}

int private_daemon_prepare(struct private_daemon **out)
{
	AUTO_FREE char *parent = temporary_directory();

	if (!parent)
		return FAIL(EXIT_FAILED, "cannot use the temporary directory (TMPDIR): %s",
			    strerror(errno));

	AUTO_FREE char *directory = text_format("%s/tally-run-XXXXXX", parent);

	if (!mkdtemp(directory))
		return FAIL(EXIT_FAILED, "cannot make a directory in %s (TMPDIR): %s", parent,
			    strerror(errno));

	AUTO(private_daemon) daemon = allocate(1, sizeof(*daemon));

	*daemon = (struct private_daemon){ .directory = TAKE(directory), .stdin_pipe = -1 };
	if (chmod(daemon->directory, 0711) < 0)
		return FAIL(EXIT_FAILED, "cannot set up %s: %s", daemon->directory,
			    strerror(errno));
	*out = TAKE(daemon);
	return EXIT_OK;
}

static int set_variable(const char *directory)
{
	if (directory ? setenv(VARIABLE, directory, 1) : unsetenv(VARIABLE))
		return FAIL(EXIT_FAILED, "cannot set " VARIABLE ": %s", strerror(errno));
	return EXIT_OK;
}

int private_daemon_take_user_events(const struct private_daemon *daemon)
{
	directory_tag_leave(daemon->directory);
	return set_variable(daemon->directory);
}

/* Beside this program, or else a bare name for the search of PATH. */
static char *find_program(void)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	AUTO_FREE char *beside = self ? text_format("%s/" PROGRAM, dirname(self)) : NULL;

	return beside && access(beside, X_OK) == 0 ? TAKE(beside) : must(strdup(PROGRAM));
}

/* Gives an errno. In a session of its own, the daemon outlasts signals to our process group. */
static int spawn(pid_t *pid, int input, int ready)
{
	AUTO_FREE char *program = find_program();
	AUTO_FREE char *ready_option = text_format("--ready-fd=%d", READY_FD);
	char *words[] = { program, "--ephemeral", ready_option, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;
	int err = ENOMEM;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&files);
	if (!posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) &&
	    !posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
	    !posix_spawn_file_actions_adddup2(&files, ready, READY_FD) &&
	    !posix_spawn_file_actions_addclosefrom_np(&files, READY_FD + 1))
		err = posix_spawnp(pid, program, &files, &attributes, words, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return err;
}

static int make_pipe(int *read_end, int *write_end)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return FAIL(EXIT_FAILED, "cannot make a pipe: %s", strerror(errno));
	*read_end = ends[0];
	*write_end = ends[1];
	return EXIT_OK;
}

static int start(struct private_daemon *daemon)
{
	AUTO_CLOSE int input = -1;
	AUTO_CLOSE int ready = -1;
	AUTO_CLOSE int their_ready = -1;
	char newline;

	if (make_pipe(&input, &daemon->stdin_pipe) || make_pipe(&ready, &their_ready))
		return EXIT_FAILED;
	/* That state belongs to another daemon. */
	unsetenv("TALLY_STATEDIR");

	int err = spawn(&daemon->pid, input, their_ready);

	if (err)
		return FAIL(EXIT_FAILED,
			    "cannot start " PROGRAM " from beside tallyctl or from PATH: %s",
			    strerror(err));
	close(take_fd(&their_ready));
	if (read(ready, &newline, 1) != 1)
		return FAIL(EXIT_FAILED, PROGRAM " ended before it was ready");
	return EXIT_OK;
}

int private_daemon_start(struct private_daemon *daemon, bool is_trusting, struct client **client)
{
	const char *named = getenv(VARIABLE);
	AUTO_FREE char *former = named ? must(strdup(named)) : NULL;

	return set_variable(daemon->directory) || start(daemon) ||
	       (is_trusting ? client_open_trusting(NULL, client)
			    : client_open(NULL, NULL, client)) ||
	       client_connect(*client) || set_variable(former);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

void private_daemon_free(struct private_daemon *daemon)
{
	if (daemon->stdin_pipe >= 0)
		close(daemon->stdin_pipe);
	if (daemon->pid)
		waitpid(daemon->pid, NULL, 0);
	/* The directory is still there only if the daemon never started, or was killed. */
	if (nftw(daemon->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 &&
	    errno != ENOENT)
		WARN("cannot remove %s: %s", daemon->directory, strerror(errno));
	free(daemon->directory);
	free(daemon);
}
