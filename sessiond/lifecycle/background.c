#include "sessiond/lifecycle/background.h"

#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/scoped.h"

#define REPORT_FD 3
#define LOG_FILE "sessiond.log"

static _Noreturn void relay_report(int fd, pid_t child)
{
	char report[4096];
	size_t length = 0;
	ssize_t received;

	while ((received = read(fd, report + length, sizeof(report) - 1 - length)) > 0)
		length += received;
	report[length] = '\0';
	if (strcmp(report, "\n") == 0)
		exit(EXIT_SUCCESS);
	/* So that it has tidied up by the time the caller looks. */
	waitpid(child, NULL, 0);
	errx(EXIT_FAILURE, "%s", length ? report : "the daemon died while it was starting");
}

int background_fork(void)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		err(EXIT_FAILURE, "cannot make a pipe");

	pid_t child = fork();

	if (child < 0)
		err(EXIT_FAILURE, "cannot fork");
	if (child) {
		close(ends[1]);
		relay_report(ends[0], child);
	}
	setsid();
	if (ends[1] != REPORT_FD)
		dup3(ends[1], REPORT_FD, O_CLOEXEC);
	closefrom(REPORT_FD + 1);
	return REPORT_FD;
}

void background_detach(int run_directory_fd)
{
	AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct stat state;

	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	if (chdir("/") < 0)
		log_warning("cannot leave the working directory: %m");
	/* A file or the journal is where the caller wants the log. */
	if (fstat(STDERR_FILENO, &state) == 0 &&
	    (S_ISREG(state.st_mode) || getenv("JOURNAL_STREAM")))
		return;

	AUTO_CLOSE int log = openat(run_directory_fd, LOG_FILE,
				    O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0640);

	dup2(log >= 0 ? log : null, STDERR_FILENO);
}
