#include "ctl/serve/server.h"

#include <string.h>
#include <zlib.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/metrics/writers.h"
#include "ctl/serve/accept.h"
#include "ctl/serve/httpd.h"

#define CONNECTION_LIMIT 64u
/* So that one client cannot take them all. */
#define CONNECTION_LIMIT_PER_ADDRESS 16u

/* For deflateInit2(), which has no names for them. */
#define WITH_GZIP_HEADER 16
#define DEFAULT_MEMORY_LEVEL 8

struct server {
	struct httpd httpd;
	struct scraper *scraper;
	struct MHD_Daemon *daemon;
};

/* Of those that a client likes equally, it gets the first. So does one that likes none. */
static const struct page_format {
	const char *type;
	void (*write)(const struct page *page, FILE *stream);
} formats[] = {
	{ "text/plain; version=0.0.4; charset=utf-8", page_write_text },
	{ "application/openmetrics-text; version=1.0.0; charset=utf-8", page_write_openmetrics },
	{ "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; "
	  "encoding=delimited",
	  page_write_protobuf },
};

/* A request's headers of these names, each as one list, or NULL. */
struct wishes {
	char *types;
	char *encodings;
};

struct body {
	char *data;
	size_t size;
	const char *type;
	bool is_gzip;
};

/* Takes the body's data over. */
static enum MHD_Result respond(const struct httpd *httpd, struct MHD_Connection *connection,
			       unsigned int status, struct body body)
{
	struct MHD_Response *response = must(
		httpd->create_response_from_buffer(body.size, body.data, MHD_RESPMEM_MUST_FREE));

	httpd->add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, body.type);
	httpd->add_response_header(response, "X-Content-Type-Options", "nosniff");
	httpd->add_response_header(response, MHD_HTTP_HEADER_VARY, "Accept, Accept-Encoding");
	if (body.is_gzip)
		httpd->add_response_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		httpd->add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = httpd->queue_response(connection, status, response);

	httpd->destroy_response(response);
	return result;
}

static enum MHD_Result point_to_metrics(const struct httpd *httpd,
					struct MHD_Connection *connection, unsigned int status)
{
	char *text = text_format("Tally's metrics are at GET /metrics\n");

	return respond(httpd, connection, status,
		       (struct body){ text, strlen(text), .type = "text/plain; charset=utf-8" });
}

static enum MHD_Result note_header(void *context, enum MHD_ValueKind kind, const char *name,
				   const char *value)
{
	struct wishes *wishes = context;

	(void)kind;
	if (value && strcasecmp(name, MHD_HTTP_HEADER_ACCEPT) == 0)
		text_join(&wishes->types, ",", value);
	if (value && strcasecmp(name, MHD_HTTP_HEADER_ACCEPT_ENCODING) == 0)
		text_join(&wishes->encodings, ",", value);
	return MHD_YES;
}

static const struct page_format *choose_format(const char *header)
{
	const struct page_format *best = formats;

	for (size_t i = 1; i < ARRAY_LENGTH(formats); i++)
		if (accept_weight(header, formats[i].type, 0) >
		    accept_weight(header, best->type, 0))
			best = &formats[i];
	return best;
}

static bool prefers_gzip(const char *header)
{
	double weight = accept_weight(header, "gzip", 0);

	return weight > 0 && weight >= accept_weight(header, "identity", 0);
}

/* At the fastest level, since a page repeats itself so much that the others gain little. */
static void compress_body(struct body *body)
{
	z_stream stream = { .next_in = (Bytef *)body->data, .avail_in = (uInt)body->size };

	must_have(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER,
			       DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
	stream.avail_out = (uInt)deflateBound(&stream, body->size);

	Bytef *packed = stream.next_out = must(malloc(stream.avail_out));

	must_have(deflate(&stream, Z_FINISH) == Z_STREAM_END);
	free(body->data);
	*body = (struct body){ (char *)packed, stream.total_out, body->type, .is_gzip = true };
	deflateEnd(&stream);
}

static struct body write_body(struct scraper *scraper, const struct page_format *format)
{
	AUTO(page) page = scrape(scraper);
	struct body body = { .type = format->type };
	FILE *stream = must(open_memstream(&body.data, &body.size));

	format->write(page, stream);
	must_have(!ferror(stream) && fclose(stream) == 0);
	return body;
}

static enum MHD_Result send_metrics(const struct server *server, struct MHD_Connection *connection)
{
	struct wishes wishes = { 0 };

	server->httpd.get_connection_values(connection, MHD_HEADER_KIND, note_header, &wishes);

	struct body body = write_body(server->scraper, choose_format(wishes.types));

	/* zlib counts in 32 bits. */
	if (prefers_gzip(wishes.encodings) && body.size <= INT32_MAX)
		compress_body(&body);
	free(wishes.types);
	free(wishes.encodings);
	return respond(&server->httpd, connection, MHD_HTTP_OK, body);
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
