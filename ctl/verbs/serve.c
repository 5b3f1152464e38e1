#include <signal.h>

#include "ctl/cli/values.h"
#include "ctl/serve/listener.h"
#include "ctl/serve/server.h"
#include "ctl/verbs/verb.h"

#define DEFAULT_ADDRESS "127.0.0.1:9825"
/* Half of Prometheus's own default, so that it gets to hear that the daemon is stuck. */
#define DEFAULT_TIMEOUT "5"
#define MAX_TIMEOUT 3600

static const struct option_spec options[] = {
	{ "listen", 'l', "ADDRESS:PORT",
	  .help = "Where to listen; port 0 picks one (default: " DEFAULT_ADDRESS ")" },
	{ "timeout", 0, "SECONDS",
	  .help = "How long to wait for the daemon; idle clients get twice that "
		  "(default: " DEFAULT_TIMEOUT ")" },
	{ 0 },
};

static int serve_until_signal(struct scraper *scraper, const char *address, int timeout)
{
	AUTO(server) server = NULL;
	AUTO_FREE char *url = NULL;
	sigset_t endings;
	int listener;

	/* Before the server's thread exists, so that it inherits the mask. */
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	signal(SIGPIPE, SIG_IGN);

	int status = listener_open(address, &listener, &url);

	if (!status)
		status = server_start(listener, scraper, 2 * timeout, &server);
	if (status)
		return status;
	print_line(stdout, "%s", url);
	status = flush_output(stdout, "standard output");
	if (!status)
		sigwait(&endings, &(int){ 0 });
	return status;
}

static int run(struct client *client, const struct arguments *arguments)
{
	struct scraper scraper = { .client = client, .sessions = arguments->operands };
	const char *address = arguments_text(arguments, "listen");
	const char *timeout = arguments_text(arguments, "timeout");
	int64_t seconds;

	if (parse_integer("timeout", timeout ? timeout : DEFAULT_TIMEOUT, 1, MAX_TIMEOUT, &seconds))
		return EXIT_USAGE;
	tally_set_timeout(client->handle, (int)seconds * 1000);
	return serve_until_signal(&scraper, address ? address : DEFAULT_ADDRESS, (int)seconds);
}

const struct verb verb_serve = {
	.name = "serve",
	.syntax = { "Serve the named sessions, or all, to Prometheus at /metrics", options,
		    "[SESSION]...", .max_operands = SIZE_MAX },
	.example = "tallyctl serve --listen=127.0.0.1:9825 web",
	.run = run,
};
