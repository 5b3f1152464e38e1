/*
 * A signal does not say whether it was sent to a process or to its whole group. A witness is an
 * idle member of this process's group, so whatever it got as well was sent to the group.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct witness {
	pid_t pid; /* 0 if there is none */
	int socket;
};

/* It sees the signals that are blocked now. @words are the last of this process's command line. */
int witness_start(struct witness *witness, char **words);
void witness_stop(const struct witness *witness);

/* For a signal that this process has just received: whether the witness got it too. */
bool witness_saw(const struct witness *witness, int number);
