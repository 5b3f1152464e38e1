/*
 * The command that `tallyctl run` counts. It is forked early, so that rules can name its PID, and
 * held before its exec until they are in place. While it runs, signals are passed on to it.
 */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/scoped.h"

/* What this process had when it started, and what the command has to start with. */
struct signal_state {
	sigset_t mask;
	struct sigaction on_child;
};

/* An idle child that tells which signals were sent to the whole process group. */
struct group_monitor {
	pid_t pid; /* 0 if there is none */
	int socket;
};

struct command {
	char **words;
	pid_t pid; /* 0 once it has been waited for */
	int gate;  /* a socket to the child, which waits on it before it executes the command */
	struct group_monitor monitor;
	int wait_status;
	double elapsed_seconds;
};

/* From here on, no signal that asks to stop ends this process: command_run() passes it on. */
void signals_hold(struct signal_state *original);

/* *@out is the caller's even after a failure. */
int command_fork(char **words, const struct signal_state *original, struct command **out);

/* Lets it go and waits for its end. Fails, as a shell would, if it could not be executed. */
int command_run(struct command *command);

int command_exit_status(const struct command *command);

/* A command that is still held never starts. */
void command_free(struct command *command);
DEFINE_AUTO(command, command_free)
