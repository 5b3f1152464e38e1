#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/scoped.h"
#include "sessiond/lifecycle/background.h"
#include "sessiond/lifecycle/options.h"

static void report_start(void *context, const char *failure)
{
	struct options *options = context;
	AUTO_CLOSE int fd = take_fd(&options->ready_fd);

	if (failure && !options->daemonize)
		log_error("%s", failure);
	else if (fd >= 0)
		dprintf(fd, "%s", failure ? failure : "\n");
}

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

/* Whatever state the caller left this process in. */
static void normalize_process(void)
{
	sigset_t none;
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
	umask(022);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	/* Every attached process takes a descriptor, and so does every group. */
	raise_limit(RLIMIT_NOFILE);
	/* A segment is a file, and a long one, though mostly holes. */
	raise_limit(RLIMIT_FSIZE);
	signal(SIGXFSZ, SIG_IGN);
}

int main(int argc, char **argv)
{
	struct run_directory directory;
	struct refusal refusal;
	struct options options;
	bool succeeded = false;

	options_parse(&options, argc, argv);
	normalize_process();
	if (options.daemonize || options.daemon.ephemeral)
		supervisor_disown();
	if (options.daemonize)
		options.ready_fd = background_fork();
	options.daemon.started = report_start;
	options.daemon.context = &options;

	int err = run_directory_claim(&directory, options.daemon.ephemeral, &refusal);

	if (err) {
		report_start(&options, err < 0 ? strerror(-err) : refusal.message);
	} else {
		if (options.daemonize)
			background_detach(directory.fd);
		succeeded = daemon_run(&directory, &options.daemon);
	}
	run_directory_release(&directory, options.daemon.ephemeral,
			      !options.daemon.external_consumer);
	return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
