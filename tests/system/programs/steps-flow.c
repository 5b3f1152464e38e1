/*
 * Steps that say where and when other steps run:
 *
 *   both STEP STEP        makes two steps one
 *   threads N STEP        N threads do STEP at once
 *   during STEP STEP      a thread repeats the first until the second is done; prints how often
 *   children N STEP       N children of fork() in turn do STEP and _exit()
 *   _Fork N STEP, clone N STEP   the same, with calls that run no atfork handlers
 *   vfork STEP            a child of vfork() does STEP and _exit()
 *   as_pid N STEP         a child with that PID does STEP
 *   daemon                goes on in the child of daemon(3)
 *   crowd N STEP          N children of fork() do STEP at once
 *   interrupts N STEP STEP   a timer's signal handler does the first N times, while the program
 *                         repeats the second; prints how often
 *   errno STEP            prints errno, which was 1234 before STEP
 *   await                 reads one byte
 *   exec                  becomes a new workload, which reads stdin and answers for this line
 *   die                   of SIGKILL
 */
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/system/programs/script.h"

#define MAX_THREADS 64

struct repetition {
	char **step;
	atomic_llong count;
	atomic_llong limit;
};

static void both(char **arguments)
{
	run_step(run_step(arguments));
}

static void *run_thread(void *script)
{
	return run_step(script);
}

static void threads(char **arguments)
{
	pthread_t ids[MAX_THREADS];
	long long count = word_number(arguments[0]);

	for (int i = 0; i < count; i++)
		if (i == MAX_THREADS || pthread_create(&ids[i], NULL, run_thread, arguments + 1))
			errx(1, "cannot start thread %d", i);
	for (int i = 0; i < count; i++)
		pthread_join(ids[i], NULL);
}

/* Another thread does the step, and the process ends with that. */
static void leave_first_thread(char **arguments)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run_thread, arguments))
		errx(1, "cannot start a thread");
	pthread_exit(NULL);
}

static void *repeat(void *argument)
{
	struct repetition *repetition = argument;

	do
		run_step(repetition->step);
	while (++repetition->count < repetition->limit);
	return NULL;
}

static void during(char **arguments)
{
	struct repetition repetition = { .step = arguments, .limit = LLONG_MAX };
	pthread_t thread;

	if (pthread_create(&thread, NULL, repeat, &repetition))
		errx(1, "cannot start a thread");
	run_step(skip_step(arguments));
	repetition.limit = 0;
	pthread_join(thread, NULL);
	printf("%lld ", (long long)repetition.count);
}

static void do_in_child(pid_t child, char **step)
{
	if (child < 0)
		err(1, "fork");
	if (child == 0) {
		run_step(step);
		_exit(0);
	}
}

static void wait_for_children(void)
{
	int status;

	while (wait(&status) > 0)
		if (status != 0 && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
			errx(1, "a child ended with the wait status %#x", status);
}

static void in_children(char **arguments, pid_t (*split)(void))
{
	for (long long left = word_number(arguments[0]); left > 0; left--) {
		do_in_child(split(), arguments + 1);
		wait_for_children();
	}
}

static void crowd(char **arguments)
{
	for (long long left = word_number(arguments[0]); left > 0; left--)
		do_in_child(fork(), arguments + 1);
	wait_for_children();
}

static pid_t raw_clone(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static void forked(char **arguments)
{
	in_children(arguments, fork);
}

static void forked_without_handlers(char **arguments)
{
	in_children(arguments, _Fork);
}

static void cloned(char **arguments)
{
	in_children(arguments, raw_clone);
}

static void vforked(char **arguments)
{
	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): hosts do this. */
	pid_t child = vfork();

	do_in_child(child, arguments); /* NOLINT(clang-analyzer-unix.Vfork) */
	wait_for_children();
}

static void with_pid(char **arguments)
{
	pid_t wanted = (pid_t)word_number(arguments[0]);
	struct clone_args request = { .exit_signal = SIGCHLD,
				      .set_tid = (uintptr_t)&wanted,
				      .set_tid_size = 1 };

	do_in_child((pid_t)syscall(SYS_clone3, &request, sizeof(request)), arguments + 1);
	wait_for_children();
}

static void detach(char **arguments)
{
	(void)arguments;
	if (daemon(0, 1) < 0)
		err(1, "daemon");
}

static void on_timer(int number, siginfo_t *signal, void *context)
{
	struct repetition *repetition = signal->si_value.sival_ptr;
	int saved_errno = errno;

	(void)number;
	(void)context;
	if (repetition->count < repetition->limit) {
		run_step(repetition->step);
		repetition->count++;
	}
	errno = saved_errno;
}

static void interrupts(char **arguments)
{
	struct repetition handled = { .step = arguments + 1, .limit = word_number(arguments[0]) };
	const struct sigaction action = { .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL,
				  .sigev_signo = SIGALRM,
				  .sigev_value.sival_ptr = &handled };
	const struct itimerspec often = { .it_interval.tv_nsec = 100000, .it_value.tv_nsec = 1 };
	long long count = 0;
	timer_t timer;

	if (sigaction(SIGALRM, &action, NULL) < 0 ||
	    timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
	    timer_settime(timer, 0, &often, NULL) < 0)
		err(1, "cannot start a timer");
	for (; handled.count < handled.limit; count++)
		run_step(skip_step(handled.step));
	timer_delete(timer);
	printf("%lld ", count);
}

static void print_errno(char **arguments)
{
	errno = 1234;
	run_step(arguments);
	printf("%d ", errno);
}

static void await_byte(char **arguments)
{
	char byte;

	(void)arguments;
	if (read(STDIN_FILENO, &byte, 1) < 0)
		err(1, "read");
}

static void become_new(char **arguments)
{
	(void)arguments;
	execl("/proc/self/exe", "workload", "--answer", NULL);
	err(1, "exec");
}

static void die(char **arguments)
{
	(void)arguments;
	raise(SIGKILL);
}

const struct step flow_steps[] = {
	{ "both", both, 0, 2 },
	{ "threads", threads, 1, 1 },
	{ "leave_first_thread", leave_first_thread, 0, 1 },
	{ "during", during, 0, 2 },
	{ "children", forked, 1, 1 },
	{ "_Fork", forked_without_handlers, 1, 1 },
	{ "clone", cloned, 1, 1 },
	{ "vfork", vforked, 0, 1 },
	{ "as_pid", with_pid, 1, 1 },
	{ "daemon", detach, 0, 0 },
	{ "crowd", crowd, 1, 1 },
	{ "interrupts", interrupts, 1, 2 },
	{ "errno", print_errno, 0, 1 },
	{ "await", await_byte, 0, 0 },
	{ "exec", become_new, 0, 0 },
	{ "die", die, 0, 0 },
	{ 0 },
};
