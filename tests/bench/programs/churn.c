/*
 * The long-lived process of the soak. Each line of stdin is "EVENTS CHILDREN EACH". For it, the
 * process emits EVENTS requests, forks CHILDREN that emit EACH, and answers "done" once they have
 * exited. Every request has a user that no other has had, whose number decides its other fields.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <unistd.h>

static void emit_requests(long first, long count)
{
	static const char *const routes[] = { "/", "/cart", "/pay", "/search" };

	for (long number = first; number < first + count; number++) {
		char user[32];

		snprintf(user, sizeof(user), "user-%09ld", number);
		TALLY_EVENT(soak, request, TALLY_STR(user, user),
			    TALLY_STR(route, routes[number % 4]), TALLY_INT(size, number % 1000));
	}
}

static void emit_in_child(long first, long count)
{
	pid_t child = fork();

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child == 0) {
		emit_requests(first, count);
		_exit(0);
	}
}

int main(void)
{
	char line[64];
	long next = 0;

	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		long events = strtol(rest, &rest, 10);
		long children = strtol(rest, &rest, 10);
		long each = strtol(rest, &rest, 10);
		int status;

		emit_requests(next, events);
		for (next += events; children > 0; children--, next += each)
			emit_in_child(next, each);
		while (wait(&status) > 0)
			if (status != 0)
				errx(EXIT_FAILURE, "a child ended with the wait status %#x",
				     status);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
