#include "ctl/run/command.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/pace.h"
#include "ctl/run/child.h"

static sigset_t awaited_signals(void)
{
	static const int relayed[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	for (size_t i = 0; i < ARRAY_LENGTH(relayed); i++)
		sigaddset(&set, relayed[i]);
	return set;
}

void signals_hold(struct inheritance *inheritance)
{
	sigset_t held = awaited_signals();

	sigaddset(&held, SIGPIPE);
	sigprocmask(SIG_BLOCK, &held, &inheritance->mask);
	/* While SIGCHLD is ignored, the kernel throws exit statuses away. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inheritance->on_child);
}

/* A byte through @gate starts the command. The gate then closes on exec, or brings back why not. */
static _Noreturn void wait_and_execute(char **words, const struct inheritance *inheritance,
				       int gate)
{
	char go;

	if (recv(gate, &go, 1, 0) != 1)
		_exit(EXIT_RUN_FAILED);
	sigaction(SIGCHLD, &inheritance->on_child, NULL);
	sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
	execvp(words[0], words);

	int cause = errno;

	send(gate, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(EXIT_RUN_FAILED);
}

int command_fork(char **words, const struct inheritance *inheritance, struct command **out)
{
	pid_t pid;
	int gate;

	if (child_fork(&pid, &gate))
		return EXIT_FAILED;
	if (pid == 0)
		wait_and_execute(words, inheritance, gate);
	*out = allocate(1, sizeof(**out));
	**out = (struct command){ .words = words, .pid = pid, .gate = gate };
	return witness_start(&(*out)->witness, words);
}

/* What was sent to our whole process group, as by the terminal's keys, has reached the command. */
static bool needs_relay(const siginfo_t *info, const struct command *command)
{
	if (info->si_signo == SIGCHLD)
		return false;
	if (witness_saw(&command->witness, info->si_signo) && getpgid(command->pid) == getpgrp())
		return false;
	return info->si_code == SI_KERNEL || info->si_pid != command->pid;
}

static void wait_and_relay(struct command *command)
{
	sigset_t awaited = awaited_signals();

	while (waitpid(command->pid, &command->wait_status, WNOHANG) == 0) {
		siginfo_t info;

		if (sigwaitinfo(&awaited, &info) > 0 && needs_relay(&info, command))
			kill(command->pid, info.si_signo);
	}
	command->pid = 0;
}

int command_run(struct command *command)
{
	double start = seconds_now();
	int cause;

	/* This fails only if the child is dead, which waiting reports. */
	send(command->gate, "", 1, MSG_NOSIGNAL);
	wait_and_relay(command);
	command->elapsed_seconds = seconds_now() - start;
	if (recv(command->gate, &cause, sizeof(cause), MSG_DONTWAIT) != sizeof(cause))
		return EXIT_OK;
	return FAIL(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "cannot run '%s': %s",
		    command->words[0], strerror(cause));
}

int command_exit_status(const struct command *command)
{
	if (WIFSIGNALED(command->wait_status))
		return EXIT_SIGNAL_BASE + WTERMSIG(command->wait_status);
	return WEXITSTATUS(command->wait_status);
}

void command_free(struct command *command)
{
	witness_stop(&command->witness);
	close(command->gate);
	if (command->pid)
		waitpid(command->pid, NULL, 0);
	free(command);
}
