#include "ctl/run/child.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/scoped.h"
#include "ctl/cli/message.h"

int child_fork(pid_t *pid, int *socket)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return FAIL(EXIT_FAILED, "cannot make a socket pair: %s", strerror(errno));

	AUTO_CLOSE int parents = pair[0];
	AUTO_CLOSE int childs = pair[1];
	pid_t forked = fork();

	if (forked < 0)
		return FAIL(EXIT_FAILED, "cannot fork: %s", strerror(errno));
	*pid = forked;
	*socket = take_fd(forked ? &parents : &childs);
	return EXIT_OK;
}
