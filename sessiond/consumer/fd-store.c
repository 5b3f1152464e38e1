#include "sessiond/consumer/fd-store.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/scoped.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"

void stash_begin(struct stash *stash)
{
	int ends[2] = { -1, -1 };
	int err = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;

	*stash = (struct stash){ .sender = ends[0], .receiver = ends[1], .err = err };
	/* This asks for as many packets as the kernel allows. */
	if (!err)
		(void)setsockopt(stash->sender, SOL_SOCKET, SO_SNDBUF, &(int){ INT_MAX },
				 sizeof(int));
}

static int send_packet(struct stash *stash)
{
	uint32_t version = PROTOCOL_VERSION;

	if (!stash->packet.count)
		return 0;

	ssize_t sent = frame_try_send(stash->sender, &version, sizeof(version), &stash->packet);

	close(stash->packet.fds[0]);
	stash->packet.count = 0;
	return sent < 0 ? (int)sent : 0;
}

static int begin_packet(struct stash *stash)
{
	int file = memfd_create("tally-stash", MFD_CLOEXEC);

	if (file < 0)
		return -errno;
	stash->packet.fds[stash->packet.count++] = file;
	return 0;
}

static int put_part(struct stash *stash, const Consumer__Part *part, int fd)
{
	size_t size = frame_size(&part->base);
	AUTO_FREE uint8_t *frame = malloc(size);
	int err = stash->packet.count ? 0 : begin_packet(stash);

	if (err || !frame)
		return err ? err : -ENOMEM;
	frame_pack(&part->base, frame);
	if (write(stash->packet.fds[0], frame, size) != (ssize_t)size)
		return -ENOMEM;
	if (fd >= 0)
		stash->packet.fds[stash->packet.count++] = fd;
	return stash->packet.count == FRAME_MAX_FDS ? send_packet(stash) : 0;
}

void stash_put(struct stash *stash, const struct fd_bundle *bundle)
{
	Consumer__Part part;

	for (size_t i = 0; !stash->err && i < fd_bundle_part_count(bundle); i++)
		stash->err = put_part(stash, &part, fd_bundle_get_part(bundle, i, &part));
}

int stash_end(struct stash *stash, int *socket)
{
	int err = send_packet(stash);

	auto_close(&stash->sender);
	*socket = take_fd(&stash->receiver);
	return stash->err ? stash->err : err;
}

struct reader {
	void (*take)(void *context, struct fd_bundle *bundle);
	void *context;
	struct fd_bundle bundle; /* it may go on in the next packet */

	struct frame_fds packet;
	size_t next_fd;
	off_t offset;
};

/* *@part is NULL at the end of the packet's file. */
static int read_part(struct reader *reader, struct arena *arena, const Consumer__Part **part)
{
	int file = reader->packet.fds[0];
	uint8_t header[FRAME_HEADER_SIZE];
	uint32_t length;
	ssize_t got = pread(file, header, sizeof(header), reader->offset);

	*part = NULL;
	if (!got)
		return 0;
	if (got != sizeof(header) || frame_parse_header(header, LIMIT_REPLY, &length))
		return -EPROTO;

	uint8_t *bytes = arena_new(arena, uint8_t, length);

	if (!bytes)
		return -ENOMEM;
	if (pread(file, bytes, length, reader->offset + got) == (ssize_t)length)
		*part = wire_unpack(arena, &consumer__part__descriptor, bytes, length);
	reader->offset += got + length;
	return *part ? 0 : -EPROTO;
}

static int take_part(struct reader *reader, const Consumer__Part *part)
{
	bool has_fd = (part->position || part->descriptor_count) &&
		      reader->next_fd < reader->packet.count;
	int whole =
		fd_bundle_put_part(&reader->bundle, part,
				   has_fd ? take_fd(&reader->packet.fds[reader->next_fd++]) : -1);

	if (whole <= 0)
		return whole;
	reader->take(reader->context, &reader->bundle);
	fd_bundle_close(&reader->bundle);
	return 0;
}

static int take_parts(struct reader *reader)
{
	AUTO_ARENA arena = { 0 };
	const Consumer__Part *part;
	int err = reader->packet.count ? 0 : -EMFILE;

	reader->next_fd = 1;
	reader->offset = 0;
	while (!err && !(err = read_part(reader, &arena, &part)) && part)
		err = take_part(reader, part);
	return err;
}

/* 1 after a packet, and 0 at the end. */
static int read_packet(struct reader *reader, int socket)
{
	uint32_t version = 0;
	ssize_t got = frame_try_receive(socket, &version, sizeof(version), &reader->packet);

	if (got <= 0)
		return (int)got;

	bool is_known = version >= PROTOCOL_VERSION_OLDEST && version <= PROTOCOL_VERSION;
	int err = is_known ? take_parts(reader) : -EPROTONOSUPPORT;

	while (reader->packet.count)
		auto_close(&reader->packet.fds[--reader->packet.count]);
	return err ? err : 1;
}

int stash_read(int socket, void (*take)(void *context, struct fd_bundle *bundle), void *context)
{
	struct reader reader = { .take = take, .context = context };
	int result;

	do
		result = read_packet(&reader, socket);
	while (result > 0);
	fd_bundle_close(&reader.bundle);
	return result;
}
