#include "proto/frame.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

static const uint8_t magic[4] = { 'T', 'L', 'Y', '1' };

union control_buffer {
	struct cmsghdr alignment;
	char bytes[CMSG_SPACE(FRAME_MAX_FDS * sizeof(int))];
};

void frame_pack_header(uint32_t length, uint8_t frame[FRAME_HEADER_SIZE])
{
	length = htole32(length);
	memcpy(frame, magic, sizeof(magic));
	memcpy(frame + sizeof(magic), &length, sizeof(length));
}

int frame_parse_header(const uint8_t header[FRAME_HEADER_SIZE], uint32_t limit, uint32_t *length)
{
	if (memcmp(header, magic, sizeof(magic)) != 0)
		return -EPROTO;
	memcpy(length, header + sizeof(magic), sizeof(*length));
	*length = le32toh(*length);
	return *length > limit ? -EMSGSIZE : 0;
}

ssize_t frame_try_send(int socket, const void *data, size_t size, const struct frame_fds *fds)
{
	union control_buffer control;
	struct iovec bytes = { .iov_base = (void *)data, .iov_len = size };
	struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1 };

	if (fds && fds->count) {
		size_t fds_size = fds->count * sizeof(int);

		message.msg_control = memset(&control, 0, CMSG_SPACE(fds_size));
		message.msg_controllen = CMSG_SPACE(fds_size);
		control.alignment.cmsg_level = SOL_SOCKET;
		control.alignment.cmsg_type = SCM_RIGHTS;
		control.alignment.cmsg_len = CMSG_LEN(fds_size);
		memcpy(control.bytes + CMSG_LEN(0), fds->fds, fds_size);
	}
	ssize_t sent = syscall(SYS_sendmsg, socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

	return sent < 0 ? -errno : sent;
}

static void collect_fds(struct msghdr *message, struct frame_fds *fds)
{
	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at) < c->cmsg_len; at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(c) + at, sizeof(fd));
			if (fds->count < FRAME_MAX_FDS)
				fds->fds[fds->count++] = fd;
			else
				syscall(SYS_close, fd);
		}
	}
}

ssize_t frame_try_receive(int socket, void *data, size_t size, struct frame_fds *fds)
{
	union control_buffer control;
	struct iovec bytes = { .iov_base = data, .iov_len = size };
	struct msghdr message = {
		.msg_iov = &bytes,
		.msg_iovlen = 1,
		.msg_control = fds ? &control : NULL,
		.msg_controllen = fds ? sizeof(control) : 0,
	};

	if (fds && fds->takes_only_one)
		message.msg_controllen = fds->count ? 0 : CMSG_LEN(sizeof(int));

	ssize_t received = syscall(SYS_recvmsg, socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (received < 0)
		return -errno;
	if (fds)
		collect_fds(&message, fds);
	return received;
}

/* To a raw system call, a time is two longs, whatever libc's time_t is. */
int64_t frame_deadline_in(int64_t milliseconds)
{
	long now[2] = { 0 };

	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, now);
	return (int64_t)now[0] * NS_PER_S + now[1] + milliseconds * NS_PER_MS;
}

int frame_wait(int socket, short events, int64_t deadline)
{
	struct pollfd watch = { .fd = socket, .events = events };
	int64_t left = deadline - frame_deadline_in(0);

	if (left <= 0)
		return -ETIMEDOUT;
	long timeout[2] = { (long)(left / NS_PER_S), (long)(left % NS_PER_S) };

	if (syscall(SYS_ppoll, &watch, 1, deadline == FRAME_NO_DEADLINE ? NULL : timeout, NULL, 0) <
	    0)
		return errno == EINTR ? 0 : -errno;
	return 0;
}

int frame_send(int socket, const void *data, size_t size, const struct frame_fds *fds,
	       int64_t deadline)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = frame_try_send(socket, (const char *)data + done, size - done,
					      done ? NULL : fds);

		if (sent == -EAGAIN)
			sent = frame_wait(socket, POLLOUT, deadline);
		if (sent < 0)
			return (int)sent;
		done += sent;
	}
	return 0;
}

int frame_receive(int socket, void *data, size_t size, struct frame_fds *fds, int64_t deadline)
{
	for (size_t done = 0; done < size;) {
		ssize_t received = frame_try_receive(socket, (char *)data + done, size - done, fds);

		if (received == 0)
			return -ECONNRESET;
		if (received == -EAGAIN)
			received = frame_wait(socket, POLLIN, deadline);
		if (received < 0)
			return (int)received;
		done += received;
	}
	return 0;
}

void frame_close_fds(struct frame_fds *fds)
{
	while (fds->count)
		syscall(SYS_close, fds->fds[--fds->count]);
}
