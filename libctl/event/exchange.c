#include "libctl/event/exchange.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libctl/event/host.h"
#include "libctl/event/image.h"
#include "libctl/event/request.h"
#include "proto/fixed-limits.h"
#include "proto/rundir.h"

#define REPORT_TIMEOUT_MS 50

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

static int converse(struct exchange *exchange, int socket, int64_t deadline)
{
	struct request request;
	int err = request_build(&request, exchange);

	if (!err)
		err = frame_send(socket, request.frame.data, request.frame.size, NULL, deadline);
	if (err)
		return err;
	if (!exchange->report_only)
		err = receive_reply(exchange, socket, deadline);
	exchange->abandoned = err == -ETIMEDOUT || err == -EDQUOT;
	image.over_quota = err == -EDQUOT || err == -EBUSY;
	if (!err || exchange->abandoned)
		request_forget_missed(&request, exchange);
	return err;
}

int exchange_run(struct exchange *exchange)
{
	int timeout_ms = exchange->report_only ? REPORT_TIMEOUT_MS : host_attach_timeout();
	int64_t deadline = frame_deadline_in(timeout_ms);
	int socket = rundir_connect(host_rundir(), RUNDIR_ATTACH_SOCKET, timeout_ms);

	/* The daemon is dead, but its consumer may keep this one for the next. */
	if (socket == -ECONNREFUSED && exchange->report_only)
		socket = rundir_connect(host_rundir(), RUNDIR_REPORT_SOCKET, timeout_ms);
	if (socket < 0)
		return socket;
	int err = converse(exchange, socket, deadline);

	syscall(SYS_close, socket);
	return err;
}
