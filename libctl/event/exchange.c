#include "libctl/event/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libctl/event/host.h"
#include "libctl/event/image.h"
#include "proto/bounds.h"
#include "proto/field.h"
#include "proto/rundir.h"

#define ATTACH_TIMEOUT_MS 1000
#define REPORT_TIMEOUT_MS 50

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
	end++;
	if (out) {
		memcpy(out, level, head);
		out[head] = ':';
		memcpy(out + head + 1, name, end - name);
	}
	return head + 1 + (end - name);
}

static int describe_sites(const struct exchange *exchange, Attach__Request *request)
{
	size_t size = 0;
	uint32_t number = 0;

	for_each_site (site, exchange->modules)
		size += describe_site(site, NULL);
	request->sites.data = scratch_alloc(exchange->scratch, size);
	if (!request->sites.data)
		return -ENOMEM;
	for_each_site (site, exchange->modules) {
		request->sites.len += describe_site(site, request->sites.data + request->sites.len);
		number++;
		if (site == exchange->waiting_site)
			request->waiting_site = number;
	}
	return 0;
}

static int list_missed(const struct exchange *exchange, Attach__Request *request)
{
	size_t site_count = 0;
	uint32_t number = 0;

	if (!LOAD(image.has_missed))
		return 0;
	for_each_site (site, exchange->modules)
		site_count++;
	request->missed_sites = scratch_alloc(exchange->scratch, site_count * sizeof(uint32_t));
	request->missed_counts = scratch_alloc(exchange->scratch, site_count * sizeof(uint64_t));
	if (!request->missed_sites || !request->missed_counts)
		return -ENOMEM;
	for_each_site (site, exchange->modules) {
		uint64_t missed = LOAD(site->missed);

		if (missed) {
			request->missed_sites[request->n_missed_sites++] = number;
			request->missed_counts[request->n_missed_counts++] = missed;
		}
		number++;
	}
	return 0;
}

/* Subtracts, because other threads may have missed more since. */
static void forget_missed(const struct exchange *exchange, const Attach__Request *request)
{
	size_t next = 0;
	uint32_t number = 0;

	for_each_site (site, exchange->modules) {
		if (next == request->n_missed_sites)
			return;
		if (request->missed_sites[next] == number++)
			__atomic_fetch_sub(&site->missed, request->missed_counts[next++],
					   __ATOMIC_RELAXED);
	}
}

static int list_mappings(const struct exchange *exchange, Attach__Request *request)
{
	request->n_mapped_groups = image.mappings.count;
	request->mapped_groups =
		scratch_alloc(exchange->scratch, image.mappings.count * sizeof(uint64_t));
	if (!request->mapped_groups)
		return -ENOMEM;
	for (size_t i = 0; i < image.mappings.count; i++)
		request->mapped_groups[i] = image.mappings.entries[i].group_id;
	return 0;
}

/* The process's name is that of its first thread, which the others can only read from /proc. */
static size_t read_process_name(char name[CONTEXT_PROCNAME_SIZE])
{
	long length = 0;

	if (syscall(SYS_gettid) != syscall(SYS_getpid)) {
		long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/comm", O_RDONLY | O_CLOEXEC);

		if (fd >= 0) {
			length = syscall(SYS_read, fd, name, CONTEXT_PROCNAME_SIZE);
			syscall(SYS_close, fd);
		}
	}
	if (length > 0)
		return length - 1; /* less the newline */
	syscall(SYS_prctl, PR_GET_NAME, name);
	return strnlen(name, CONTEXT_PROCNAME_SIZE);
}

static int send_request(struct exchange *exchange, int socket, const Attach__Request *request,
			int64_t deadline)
{
	size_t size = frame_size(&request->base);
	uint8_t *frame = scratch_alloc(exchange->scratch, size);

	if (size - FRAME_HEADER_SIZE > LIMIT_ATTACH_REQUEST)
		return -EMSGSIZE;
	if (!frame)
		return -ENOMEM;
	frame_pack(&request->base, frame);
	return frame_send(socket, frame, size, NULL, deadline);
}

static int receive_header(struct exchange *exchange, int socket, uint32_t *length, int64_t deadline)
{
	uint8_t header[FRAME_HEADER_SIZE];
	int err = frame_receive(socket, header, sizeof(header), &exchange->fds, deadline);

	/* Settles who has the waiting event: the reply is here now, or can never be sent. */
	if (err == -ETIMEDOUT && syscall(SYS_shutdown, socket, SHUT_RD) == 0 &&
	    frame_receive(socket, header, sizeof(header), &exchange->fds, deadline) == 0)
		err = 0;
	return err ? err : frame_parse_header(header, LIMIT_REPLY, length);
}

static int receive_reply(struct exchange *exchange, int socket, int64_t deadline)
{
	ProtobufCAllocator allocator = scratch_allocator(exchange->scratch);
	uint32_t length;
	int err = receive_header(exchange, socket, &length, deadline);

	if (err)
		return err;
	uint8_t *bytes = scratch_alloc(exchange->scratch, length);

	if (!bytes)
		return -ENOMEM;
	err = frame_receive(socket, bytes, length, NULL, deadline);
	if (err)
		return err;
	exchange->reply = attach__reply__unpack(&allocator, length, bytes);
	if (!exchange->reply || exchange->reply->error > SHRT_MAX)
		return -EPROTO;
	return -(int)exchange->reply->error;
}

static int converse(struct exchange *exchange, int socket, int64_t deadline)
{
	Attach__Request request = ATTACH__REQUEST__INIT;
	char name[CONTEXT_PROCNAME_SIZE] = "";
	int err;

	request.protocol_version = PROTOCOL_VERSION;
	request.token = image.token;
	request.word_size = sizeof(void *) * CHAR_BIT;
	request.name = (ProtobufCBinaryData){ read_process_name(name), (uint8_t *)name };
	request.had_plan = image.epoch != 0;
	request.over_quota = image.over_quota;
	request.report_only = exchange->report_only;
	if (describe_sites(exchange, &request) || list_missed(exchange, &request) ||
	    list_mappings(exchange, &request))
		return -ENOMEM;
	err = send_request(exchange, socket, &request, deadline);
	if (err)
		return err;
	if (!exchange->report_only)
		err = receive_reply(exchange, socket, deadline);
	exchange->abandoned = err == -ETIMEDOUT || err == -EDQUOT;
	image.over_quota = err == -EDQUOT || err == -EBUSY;
	if (!err || exchange->abandoned)
		forget_missed(exchange, &request);
	return err;
}

int exchange_run(struct exchange *exchange)
{
	int timeout_ms = exchange->report_only ? REPORT_TIMEOUT_MS : ATTACH_TIMEOUT_MS;
	int64_t deadline = frame_deadline_in(timeout_ms);
	int socket = rundir_connect(host_rundir(), RUNDIR_ATTACH_SOCKET, timeout_ms);

	if (socket < 0)
		return socket;
	int err = converse(exchange, socket, deadline);

	syscall(SYS_close, socket);
	return err;
}
