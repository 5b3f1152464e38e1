/*
 * A small pre-fork HTTP server on the loopback address. Each request is one event.
 *
 *   example-server [PORT]
 *
 * It prints its URL and serves until it is killed. A worker retires after a few requests, and any
 * that exits is replaced, so the counts have to outlive the processes that made them.
 */
#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <tally/event.h>

#define WORKERS 4
#define REQUESTS_PER_WORKER 10

struct page {
	const char *route;
	int status;
	const char *body;
	useconds_t work_us;
};

static const struct page pages[] = {
	{ "/", 200, "Welcome to the shop.\n", 0 },
	{ "/cart", 200, "Your cart is empty.\n", 0 },
	{ "/search", 200, "Nothing matches.\n", 2000 },
	{ "/checkout", 503, "The till is closed.\n", 0 },
};

/* Routes come from this file and never from the client, who could otherwise fill the map. */
static const struct page not_found = { "other", 404, "No such page.\n", 0 };
static const struct page bad_request = { "other", 400, "Only GET is served.\n", 0 };

static int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static const struct page *find_page(const char *request)
{
	if (strncmp(request, "GET ", 4) != 0)
		return &bad_request;

	const char *path = request + 4;
	size_t length = strcspn(path, " ?\r\n");

	for (size_t i = 0; i < sizeof(pages) / sizeof(pages[0]); i++)
		if (strlen(pages[i].route) == length && !strncmp(pages[i].route, path, length))
			return &pages[i];
	return &not_found;
}

static const struct page *read_request(int client)
{
	char request[8192] = "";
	size_t length = 0;

	while (!strstr(request, "\r\n\r\n")) {
		ssize_t got = read(client, request + length, sizeof(request) - 1 - length);

		if (got <= 0)
			return &bad_request;
		length += (size_t)got;
	}
	return find_page(request);
}

static void serve(int client)
{
	int64_t start = now_us();
	const struct page *page = read_request(client);
	size_t bytes = strlen(page->body);

	if (page->work_us)
		usleep(page->work_us);

	/* Before the reply, so a client that has its answer knows that it was counted. */
	TALLY_EVENT(http, request, TALLY_STR(route, page->route), TALLY_INT(status, page->status),
		    TALLY_UINT(bytes, bytes), TALLY_INT(latency_us, now_us() - start));

	dprintf(client, "HTTP/1.0 %d \r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s",
		page->status, bytes, page->body);
}

static void work(int listener)
{
	const struct timeval patience = { .tv_sec = 5 };

	TALLY_EVENT(http, worker_start);
	for (int served = 0; served < REQUESTS_PER_WORKER; served++) {
		int client = accept(listener, NULL, NULL);

		if (client < 0)
			err(1, "accept");
		setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
		serve(client);
		close(client);
	}
}

static void start_worker(int listener)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child > 0)
		return;
	/* Workers end with the server, even if it died just before this call. */
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent)
		work(listener);
	_exit(0);
}

static int listen_on(uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (listener < 0 ||
	    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(listener, (struct sockaddr *)&address, size) < 0 ||
	    listen(listener, SOMAXCONN) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &size) < 0)
		err(1, "cannot listen on port %u", port);
	printf("http://127.0.0.1:%u\n", ntohs(address.sin_port));
	fflush(stdout);
	return listener;
}

static uint16_t parse_port(const char *text)
{
	char *end;
	long port = strtol(text, &end, 10);

	if (end == text || *end || port < 0 || port > UINT16_MAX)
		errx(2, "a port is a number from 0 to 65535, not \"%s\"", text);
	return (uint16_t)port;
}

int main(int argc, char **argv)
{
	if (argc > 2)
		errx(2, "usage: example-server [PORT]");

	int listener = listen_on(argc == 2 ? parse_port(argv[1]) : 0);

	signal(SIGPIPE, SIG_IGN);
	for (int i = 0; i < WORKERS; i++)
		start_worker(listener);
	while (wait(NULL) > 0)
		start_worker(listener);
	err(1, "wait");
}
