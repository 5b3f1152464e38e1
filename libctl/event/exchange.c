#include "libctl/event/exchange.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libctl/event/attach-fields.h"
#include "libctl/event/attach.h"
#include "libctl/event/context.h"
#include "libctl/event/host.h"
#include "libctl/event/image.h"
#include "libctl/event/stranded.h"
#include "proto/feature-bits.h"
#include "proto/fixed-limits.h"

#define REPORT_TIMEOUT_MS 50

struct missed_at_site {
	uint64_t own;
	uint64_t stranded[2];
};

struct request {
	struct bytes frame;
	struct missed_at_site *missed; /* as the frame has them; NULL if there are none */
};

/* Turns the form of <tally/site.h> into that of proto/site.h. With no @out, only measures. */
static size_t describe_site(const struct tally_site *site, uint8_t *out)
{
	const char *level = (const char *)site + site->description;
	const char *provider = level + 1;
	size_t head = 1 + strlen(provider);
	const char *name = level + head + strlen(":0");
	const char *end = name + strlen(name) + 1;

	while (*end)
		end += strlen(end) + 1;

	/* What a site of <tally/declare.h> declares takes the place of the empty string. */
	const char *rest = end;
	size_t rest_size = 0;
	int32_t distance;

	if (site_is_declared(site)) {
		memcpy(&distance, end + 1, sizeof(distance));
		rest = end + 1 + distance;
	}
	while (rest[rest_size])
		rest_size += strlen(rest + rest_size) + 1;
	rest_size++;
	if (out) {
		memcpy(out, level, head);
		out[head] = ':';
		memcpy(mempcpy(out + head + 1, name, end - name), rest, rest_size);
	}
	return head + 1 + (end - name) + rest_size;
}

static uint8_t *put_process(uint8_t *out, const struct exchange *exchange)
{
	char name[CONTEXT_PROCNAME_SIZE] = "";
	size_t length = host_process_name(name);

	out = put_number(out, REQUEST_PROTOCOL_VERSION, PROTOCOL_VERSION);
	out = put_number(out, REQUEST_FEATURES, ATTACH_FEATURES);
	out = put_fixed64(out, REQUEST_TOKEN, image.token);
	out = put_number(out, REQUEST_WORD_SIZE, sizeof(void *) * CHAR_BIT);
	out = mempcpy(put_length(out, REQUEST_NAME, length), name, length);
	out = put_number(out, REQUEST_REPORT_ONLY, exchange->report_only);
	out = put_number(out, REQUEST_OVER_QUOTA, image.over_quota);
	out = put_number(out, REQUEST_SHARES_GAUGES, image.shares_gauges);
	out = put_number(out, REQUEST_RAN_WITHOUT_PLAN, LOAD(image.ran_without_plan));
	out = put_number(out, REQUEST_GAUGES, image.gauges);
	out = put_fixed64(out, REQUEST_STRANDED_FILE, stranded_id());
	if (exchange->brings_missed_file)
		out = put_number(out, REQUEST_BRINGS_MISSED_FILE, true);
	if (context_is_vfork_child())
		out = put_number(out, REQUEST_IS_FOR_PARENT, true);
	if (image.stale_contexts)
		out = put_number(out, REQUEST_STALE_CONTEXTS, image.stale_contexts);
	if (exchange->is_freezing)
		out = put_number(out, REQUEST_IS_FREEZING, true);
	if (exchange->is_addition)
		out = put_number(out, REQUEST_IS_ADDITION, true);
	if (exchange->grown_group)
		out = put_fixed64(out, REQUEST_GROWN_GROUP, exchange->grown_group);
	if (exchange->short_group)
		out = put_fixed64(out, REQUEST_SHORT_GROUPS, exchange->short_group);
	for (size_t i = 0; i < image.mappings.count; i++)
		if (!image.mappings.entries[i].wants_fd)
			out = put_fixed64(out, REQUEST_MAPPED_GROUPS,
					  image.mappings.entries[i].group_id);
	return out;
}

static uint8_t *put_missed(uint8_t *out, uint32_t site, uint64_t count, bool had_plan)
{
	if (!count)
		return out;
	out = put_number(out, REQUEST_MISSED_SITES, site);
	out = put_number(out, REQUEST_MISSED_COUNTS, count);
	return put_number(out, REQUEST_MISSED_HAD_PLAN, had_plan);
}

static uint8_t *put_sites(uint8_t *out, const struct exchange *exchange, size_t size,
			  struct missed_at_site *missed)
{
	uint32_t number = 0;

	out = put_length(out, REQUEST_SITES, size);
	for_each_site (site, exchange->modules)
		out += describe_site(site, out);
	for_each_site (site, exchange->modules) {
		bool had_plan = attach_has_plan(exchange->modules->modules[site_module]);

		if (missed) {
			missed[number].own = missed_take(site);
			out = put_missed(out, number, missed[number].own, had_plan);
			for (int column = 0; column < 2; column++) {
				missed[number].stranded[column] = stranded_take(site, column);
				out = put_missed(out, number, missed[number].stranded[column],
						 column);
			}
		}
		number++;
		if (site == exchange->waiting_site) {
			out = put_number(out, REQUEST_WAITING_SITE, number);
			out = put_number(out, REQUEST_WAITING_HAD_PLAN, had_plan);
		}
	}
	return out;
}

/* A first attach leaves its relatives' events to others, which spares a child a page fault. */
static bool has_missed_events(const struct exchange *exchange)
{
	bool minds_relatives = image.epoch || exchange->report_only;

	for (size_t i = 0; minds_relatives && i < exchange->modules->count; i++)
		if (stranded_in_module(exchange->modules->modules[i]))
			return true;
	return LOAD(image.missed.has_any);
}

/* In the exchange's scratch memory. */
static int request_build(struct request *request, const struct exchange *exchange)
{
	size_t field_count = REQUEST_IS_FREEZING + 1 + image.mappings.count;
	size_t site_count = 0;
	size_t sites_size = 0;

	for_each_site (site, exchange->modules) {
		site_count++;
		sites_size += describe_site(site, NULL);
	}
	*request = (struct request){ 0 };
	if (!exchange->brings_missed_file && has_missed_events(exchange)) {
		field_count += 9 * site_count;
		request->missed =
			scratch_alloc(exchange->scratch, site_count * sizeof(*request->missed));
		if (!request->missed)
			return -ENOMEM;
	}

	uint8_t *frame =
		scratch_alloc(exchange->scratch, FRAME_HEADER_SIZE + field_count * FIELD_SIZE_MAX +
							 CONTEXT_PROCNAME_SIZE + sites_size);

	if (!frame)
		return -ENOMEM;

	uint8_t *start = frame + FRAME_HEADER_SIZE;
	uint8_t *end =
		put_sites(put_process(start, exchange), exchange, sites_size, request->missed);

	if ((size_t)(end - start) > LIMIT_ATTACH_REQUEST)
		return -EMSGSIZE;
	frame_pack_header(end - start, frame);
	request->frame = (struct bytes){ frame, end - frame };
	return 0;
}

/* Unless the daemon has noted them. */
static void request_give_missed_back(const struct request *request, const struct exchange *exchange)
{
	const struct missed_at_site *missed = request->missed;

	if (!missed)
		return;
	for_each_site (site, exchange->modules) {
		missed_add(site, missed->own);
		for (int column = 0; column < 2; column++)
			if (missed->stranded[column])
				stranded_add(site, column, missed->stranded[column]);
		missed++;
	}
}

/* 0, or -errno, which may be the daemon's. The reply points into @bytes and @scratch. */
static int reply_parse(struct reply *reply, struct bytes bytes, struct scratch *scratch)
{
	struct message message;

	if (!message_parse(&message, bytes) || message_number(&message, REPLY_ERROR) > SHRT_MAX)
		return -EPROTO;
	if (message_number(&message, REPLY_ERROR))
		return -(int)message_number(&message, REPLY_ERROR);

	size_t count = message.count[REPLY_SEGMENTS];

	*reply = (struct reply){
		.generation = message_number(&message, REPLY_GENERATION),
		.generation_page = message_number(&message, REPLY_GENERATION_PAGE),
		.cpu_count = message_number(&message, REPLY_CPU_COUNT),
		.gauges = message_number(&message, REPLY_GAUGES),
		.features = message_number(&message, REPLY_FEATURES),
		.stranded_file = message_number(&message, REPLY_STRANDED_FILE),
		.cgroup_digest = message_number(&message, REPLY_CGROUP_DIGEST),
		.plan = message_bytes(&message, REPLY_PLAN),
		.cgroup = message_bytes(&message, REPLY_CGROUP),
		.retired_groups = message_bytes(&message, REPLY_RETIRED_GROUPS),
		.segment_count = count,
		.segments = scratch_alloc(scratch, count * sizeof(*reply->segments)),
	};
	if (!reply->segments)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (!message_next(&bytes, REPLY_SEGMENTS, &message))
			return -EPROTO;
		reply->segments[i] = (struct offered_segment){
			.group_id = message_number(&message, SEGMENT_GROUP_ID),
			.max_key_count = message_number(&message, SEGMENT_MAX_KEY_COUNT),
			.format = segment_format_of(message_number(&message, SEGMENT_HAS_TWO_AREAS),
						    message_number(&message, SEGMENT_IS_LARGE)),
			.notes_exit = message_number(&message, SEGMENT_NOTES_EXIT),
		};
	}
	return 0;
}

static int receive_header(struct exchange *exchange, int socket, uint32_t *length, int64_t deadline)
{
	uint8_t header[FRAME_HEADER_SIZE];
	int err = frame_receive(socket, header, sizeof(header), exchange->fds, deadline);

	/* Settles who has the waiting event: the reply is here now, or can never be sent. */
	if (err == -ETIMEDOUT && syscall(SYS_shutdown, socket, SHUT_RD) == 0 &&
	    frame_receive(socket, header, sizeof(header), exchange->fds, deadline) == 0)
		err = 0;
	return err ? err : frame_parse_header(header, LIMIT_REPLY, length);
}

static int receive_reply(struct exchange *exchange, int socket, int64_t deadline)
{
	uint32_t length;
	int err = receive_header(exchange, socket, &length, deadline);

	if (err)
		return err;
	uint8_t *bytes = scratch_alloc(exchange->scratch, length);

	if (!bytes)
		return -ENOMEM;
	err = frame_receive(socket, bytes, length, NULL, deadline);
	return err ? err
		   : reply_parse(&exchange->reply, (struct bytes){ bytes, length },
				 exchange->scratch);
}

static int send_and_receive(struct exchange *exchange, int socket, int64_t deadline)
{
	struct request request;
	int err = request_build(&request, exchange);

	if (!err)
		err = frame_send(socket, request.frame.data, request.frame.size, exchange->fds,
				 deadline);
	if (!err && !exchange->is_addition)
		image.stale_contexts = 0;
	if (!err && !exchange->report_only) {
		err = receive_reply(exchange, socket, deadline);
		exchange->abandoned = err == -ETIMEDOUT || err == -EDQUOT;
		image.over_quota = err == -EDQUOT || err == -EBUSY;
	}
	if (err && !exchange->abandoned)
		request_give_missed_back(&request, exchange);
	return err;
}

int exchange_run(struct exchange *exchange)
{
	int timeout_ms = exchange->report_only ? REPORT_TIMEOUT_MS : host_attach_timeout();
	int64_t deadline = frame_deadline_in(timeout_ms);
	int socket = host_connect(exchange->report_only, timeout_ms);

	if (socket < 0)
		return socket;
	int err = send_and_receive(exchange, socket, deadline);

	syscall(SYS_close, socket);
	return err;
}

/* Another failure may be another daemon's, which lacks the file. */
void exchange_bring_missed_file(struct exchange *exchange, int failure)
{
	if (image.missed.failure == failure && missed_file_covers(exchange->modules))
		return;
	missed_file_close(exchange->modules);
	exchange->report_only = exchange->brings_missed_file = true;
	exchange->waiting_site = NULL;

	int socket = host_connect(true, REPORT_TIMEOUT_MS);

	if (socket < 0)
		return;
	exchange->fds->fds[0] = missed_file_open(exchange->modules);
	exchange->fds->count = exchange->fds->fds[0] >= 0;
	if (exchange->fds->count &&
	    !send_and_receive(exchange, socket, frame_deadline_in(REPORT_TIMEOUT_MS)))
		image.missed.failure = failure;
	else
		missed_file_close(exchange->modules);
	frame_close_fds(exchange->fds);
	syscall(SYS_close, socket);
}
