#include "ctl/run/witness.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/cli/message.h"
#include "ctl/run/child.h"

#define NAME "signal-witness"

/* Or `pkill tallyctl` would reach the witness too, and pass for a signal to the group. */
static void change_name(char **words)
{
	char *start = program_invocation_name;

	while (words[1])
		words++;
	prctl(PR_SET_NAME, NAME);

	size_t size = strchr(*words, '\0') - start;

	memset(start, 0, size);
	if (size > strlen(NAME))
		memcpy(start, NAME, sizeof(NAME));
}

static _Noreturn void testify(int socket)
{
	int number;

	while (recv(socket, &number, sizeof(number), 0) == sizeof(number)) {
		sigset_t one;

		sigemptyset(&one);
		sigaddset(&one, number);

		bool saw = sigtimedwait(&one, NULL, &(struct timespec){ 0 }) == number;

		send(socket, &saw, sizeof(saw), MSG_NOSIGNAL);
	}
	_exit(EXIT_OK);
}

int witness_start(struct witness *witness, char **words)
{
	int status = child_fork(&witness->pid, &witness->socket);

	if (status || witness->pid)
		return status;
	change_name(words);
	dup2(witness->socket, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	testify(STDIN_FILENO);
}

void witness_stop(const struct witness *witness)
{
	if (!witness->pid)
		return;
	close(witness->socket);
	kill(witness->pid, SIGKILL);
	waitpid(witness->pid, NULL, 0);
}

/* The kernel signals a group's newest members first, so by now the witness has had its turn. */
bool witness_saw(const struct witness *witness, int number)
{
	bool saw = false;

	/* The group may have been stopped, and this process alone continued. */
	kill(witness->pid, SIGCONT);
	return send(witness->socket, &number, sizeof(number), MSG_NOSIGNAL) > 0 &&
	       recv(witness->socket, &saw, sizeof(saw), 0) > 0 && saw;
}
