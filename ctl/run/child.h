/* A child process, and a socket between it and its parent. */
#pragma once

#include <sys/types.h>

/* Returns in both, each with its own end, which closes on exec. The child's *@pid is 0. */
int child_fork(pid_t *pid, int *socket);
