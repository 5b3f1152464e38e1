/* The far end of --via. It only relays bytes, so it works with any version of either side. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "ctl/verbs/verb.h"

/* One direction. It reads only when it has nothing left to write, so neither end can flood it. */
struct flow {
	int from;
	int to;
	bool ended;
	size_t start;
	size_t end;
	char bytes[64 * 1024];
};

static struct pollfd flow_interest(const struct flow *flow)
{
	if (flow->start < flow->end)
		return (struct pollfd){ .fd = flow->to, .events = POLLOUT };
	return (struct pollfd){ .fd = flow->ended ? -1 : flow->from, .events = POLLIN };
}

static ssize_t flow_write(const struct flow *flow)
{
	const char *bytes = flow->bytes + flow->start;
	size_t size = flow->end - flow->start;

	if (flow->to == STDOUT_FILENO)
		return write(flow->to, bytes, size);
	return send(flow->to, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Gives an errno, after which the flow has ended. */
static int flow_advance(struct flow *flow)
{
	bool writing = flow->start < flow->end;
	ssize_t count =
		writing ? flow_write(flow) : read(flow->from, flow->bytes, sizeof(flow->bytes));

	if (count < 0 && (errno == EINTR || errno == EAGAIN))
		return 0;
	if (writing && count >= 0) {
		flow->start += count;
		return 0;
	}
	flow->start = 0;
	flow->end = count > 0 ? count : 0;
	flow->ended = count <= 0;
	return count < 0 ? errno : 0;
}

static int relay(int daemon)
{
	struct flow requests = { .from = STDIN_FILENO, .to = daemon };
	struct flow replies = { .from = daemon, .to = STDOUT_FILENO };
	int err = 0;

	while (!replies.ended && !err) {
		struct pollfd waits[] = { flow_interest(&requests), flow_interest(&replies) };

		if (poll(waits, ARRAY_LENGTH(waits), -1) < 0 && errno != EINTR)
			err = errno;
		if (waits[0].revents) {
			/* If the daemon has hung up, its last reply may say why. */
			flow_advance(&requests);
			if (requests.ended)
				shutdown(daemon, SHUT_WR);
		}
		if (waits[1].revents)
			err = flow_advance(&replies);
	}
	if (err && err != ECONNRESET)
		return FAIL(EXIT_FAILED, "cannot relay the daemon's replies: %s", strerror(err));
	return EXIT_OK;
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO_CLOSE int daemon = -1;
	enum tally_error error = tally_open_socket(NULL, &daemon);

	(void)client;
	(void)arguments;
	if (error)
		return FAIL(EXIT_UNREACHABLE, "%s", tally_errmsg(NULL, error));
	return relay(daemon);
}

const struct verb verb_stdio = {
	.name = "stdio",
	.syntax = { .summary = "Connect standard input and output to the daemon, for --via" },
	.example = "tallyctl --via='ssh host tallyctl stdio' show-maps --session=web",
	.reach = REACH_OWN,
	.run = run,
};
