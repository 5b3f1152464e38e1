#include "sessiond/persistence/background.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <urcu/compiler.h>

/* It must neither outlive the daemon, nor keep its locks and connections open. */
static _Noreturn void run_child(struct background *background, pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(ESRCH);
	if (background->fd)
		(void)close_range(0, background->fd - 1, 0);
	(void)close_range(background->fd + 1, ~0U, 0);
	_exit(-background->write(background));
}

static void wait_for_child(uv_work_t *work)
{
	struct background *background = caa_container_of(work, struct background, work);
	int status;

	if (TEMP_FAILURE_RETRY(waitpid(background->pid, &status, 0)) < 0)
		background->err = -errno;
	else
		background->err = WIFEXITED(status) ? -WEXITSTATUS(status) : -ECANCELED;
	if (!background->err && background->collect)
		background->err = background->collect(background);
}

static void on_child_gone(uv_work_t *work, int status)
{
	struct background *background = caa_container_of(work, struct background, work);

	(void)status;
	background->done(background, background->err);
}

int background_start(struct background *background, uv_loop_t *loop)
{
	pid_t parent = getpid();
	sigset_t all;
	sigset_t old;

	/* In the child, the daemon's handlers would tell the daemon of the signal. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	background->pid = fork();
	if (!background->pid)
		run_child(background, parent);

	int err = background->pid < 0 ? -errno : 0;

	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return err ?: uv_queue_work(loop, &background->work, wait_for_child, on_child_gone);
}
