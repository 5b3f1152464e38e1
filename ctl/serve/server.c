#include "ctl/serve/server.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/serve/httpd.h"

#define CONNECTION_LIMIT 64u
/* So that one client cannot take them all. */
#define CONNECTION_LIMIT_PER_ADDRESS 16u

#define PLAIN_TYPE "text/plain; charset=utf-8"
#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct server {
	struct httpd httpd;
	struct scraper *scraper;
	struct MHD_Daemon *daemon;
};

/* Takes @body over. */
static enum MHD_Result respond(const struct httpd *httpd, struct MHD_Connection *connection,
			       unsigned int status, const char *type, char *body)
{
	struct MHD_Response *response =
		must(httpd->create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE));

	httpd->add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	httpd->add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		httpd->add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = httpd->queue_response(connection, status, response);

	httpd->destroy_response(response);
	return result;
}

static enum MHD_Result point_to_metrics(const struct httpd *httpd,
					struct MHD_Connection *connection, unsigned int status)
{
	return respond(httpd, connection, status, PLAIN_TYPE,
		       text_format("Tally's metrics are at GET /metrics\n"));
}

static enum MHD_Result send_metrics(const struct server *server, struct MHD_Connection *connection)
{
	char *body = NULL;
	size_t size;
	FILE *stream = must(open_memstream(&body, &size));

	scrape(server->scraper, stream);

	bool is_whole = !ferror(stream);

	is_whole &= fclose(stream) == 0;
	return respond(&server->httpd, connection, MHD_HTTP_OK, METRICS_TYPE,
		       must(is_whole ? body : NULL));
}

/* Called once with the headers, then with each piece of a body, and once more at the end. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, /* NOLINT(readability-non-const-parameter) */
			      void **seen)
{
	const struct server *server = context;

	(void)version;
	(void)upload;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return point_to_metrics(&server->httpd, connection, MHD_HTTP_METHOD_NOT_ALLOWED);
	if (*upload_size)
		return MHD_NO;
	/* An answer to the first call would close the connection. */
	if (!*seen) {
		*seen = connection;
		return MHD_YES;
	}
	if (strcmp(path, "/metrics") == 0)
		return send_metrics(server, connection);
	return point_to_metrics(&server->httpd, connection,
				strcmp(path, "/") == 0 ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND);
}

int server_start(int listener, struct scraper *scraper, unsigned int idle_seconds,
		 struct server **out)
{
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, listener, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, CONNECTION_LIMIT, NULL },
		{ MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTION_LIMIT_PER_ADDRESS, NULL },
		{ MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds, NULL },
		{ MHD_OPTION_END, 0, NULL },
	};
	AUTO_FREE struct server *server = allocate(1, sizeof(*server));
	int status = httpd_load(&server->httpd);

	if (status)
		return status;
	server->scraper = scraper;
	server->daemon = server->httpd.start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
						    NULL, NULL, answer, server, MHD_OPTION_ARRAY,
						    options, MHD_OPTION_END);
	if (!server->daemon)
		return FAIL(EXIT_FAILED, "cannot start the HTTP server");
	*out = TAKE(server);
	return EXIT_OK;
}

void server_stop(struct server *server)
{
	server->httpd.stop_daemon(server->daemon);
	free(server);
}
