#include "ctl/serve/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"

struct endpoint {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	socklen_t size;
	in_port_t *port;
};

static bool read_host(const char *text, size_t length, struct endpoint *endpoint)
{
	bool is_v6 = length >= 2 && text[0] == '[' && text[length - 1] == ']';
	AUTO_FREE char *host = must(is_v6 ? strndup(text + 1, length - 2) : strndup(text, length));

	endpoint->any.sa_family = is_v6 ? AF_INET6 : AF_INET;
	endpoint->size = is_v6 ? sizeof(endpoint->v6) : sizeof(endpoint->v4);
	endpoint->port = is_v6 ? &endpoint->v6.sin6_port : &endpoint->v4.sin_port;
	return (is_v6 ? inet_pton(AF_INET6, host, &endpoint->v6.sin6_addr)
		      : inet_pton(AF_INET, host, &endpoint->v4.sin_addr)) == 1;
}

int listener_open(const char *address, int *fd, char **url)
{
	const char *colon = strrchr(address, ':');
	struct endpoint endpoint = { .v6 = { 0 } };
	int64_t port;

	if (!colon || !read_host(address, colon - address, &endpoint) ||
	    !read_integer(colon + 1, &port) || port < 0 || port > UINT16_MAX)
		return FAIL(EXIT_USAGE,
			    "--listen takes a numeric address and a port from 0 to 65535, such as "
			    "127.0.0.1:9825 or [::1]:9825, not '%s'",
			    address);
	*endpoint.port = htons(port);

	AUTO_CLOSE int listener =
		socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (listener < 0 ||
	    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(listener, &endpoint.any, endpoint.size) || listen(listener, SOMAXCONN) ||
	    getsockname(listener, &endpoint.any, &endpoint.size))
		return FAIL(EXIT_FAILED, "cannot listen on %s: %s", address, strerror(errno));
	*url = text_format("http://%.*s:%u/metrics", (int)(colon - address), address,
			   ntohs(*endpoint.port));
	*fd = take_fd(&listener);
	return EXIT_OK;
}
