#include "sessiond/consumer/fd-store.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/scoped.h"
#include "proto/feature-bits.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"
#include "sessiond/model/channel.h"
#include "supervisor/supervisor.h"

/* The spill is then written anew, in full packets. A socket takes some hundreds. */
#define MOST_SMALL_PACKETS 128

/* A packet may have less of this, and the rest is then 0; or more, which is skipped. */
struct packet_header {
	uint32_t version;
	uint32_t required_features;
};

struct writer {
	int socket;
	struct frame_fds packet; /* all its descriptors but the first are borrowed */
	size_t sent_count;
	int err; /* after the first, nothing more is put */
};

static int send_packet(struct writer *writer)
{
	struct packet_header header = { .version = PROTOCOL_VERSION };

	if (!writer->packet.count)
		return 0;

	ssize_t sent = frame_try_send(writer->socket, &header, sizeof(header), &writer->packet);

	close(writer->packet.fds[0]);
	writer->packet.count = 0;
	writer->sent_count += sent >= 0;
	return sent < 0 ? (int)sent : 0;
}

static int put_part(struct writer *writer, const Consumer__Part *part, int fd)
{
	struct frame_fds *packet = &writer->packet;
	AUTO_FREE struct packet *frame = packet_new(&part->base);

	if (!packet->count) {
		packet->fds[0] = memfd_create("tally-fd-store", MFD_CLOEXEC);
		if (packet->fds[0] < 0)
			return -errno;
		packet->count = 1;
	}
	if (!frame || write(packet->fds[0], frame->bytes, frame->size) != (ssize_t)frame->size)
		return -ENOMEM;
	if (fd >= 0)
		packet->fds[packet->count++] = fd;
	return packet->count == FRAME_MAX_FDS ? send_packet(writer) : 0;
}

static void put(struct writer *writer, struct fd_bundle bundle)
{
	Consumer__Part part;

	for (size_t i = 0; !writer->err && i < fd_bundle_part_count(&bundle); i++)
		writer->err = put_part(writer, &part, fd_bundle_get_part(&bundle, i, &part));
}

static void put_source(struct writer *writer, const struct held_fds *held, struct source *source)
{
	const struct fd_bundle *copy = held_fds_find(held, source->id);

	if (source->type == SOURCE_SEGMENT)
		put(writer, (struct fd_bundle){ .id = source->id,
						.kind = CONSUMER__KIND__KIND_SEGMENT,
						.fds = &group_of(source)->segment_fd,
						.fd_count = 1 });
	else if (copy)
		put(writer, *copy);
}

static bool put_stranded(void *writer, const struct fd_bundle *bundle)
{
	put(writer, *bundle);
	return true;
}

/* What was put before an error is still worth keeping. */
static int put_everything(struct held_fds *held, struct writer *writer)
{
	struct process *process;
	struct session *session;
	struct channel *channel;
	struct source *source;

	/* First, as in a refill: a segment without its pidfd would pass for a dead process's. */
	cds_list_for_each_entry (process, &held->registry->processes, link)
		put(writer, pidfd_bundle(process));
	cds_list_for_each_entry (session, &held->registry->sessions, link)
		cds_list_for_each_entry (channel, &session->channels, link)
			cds_list_for_each_entry (source, &channel->sources, link)
				put_source(writer, held, source);
	held_fds_visit_stranded(held, put_stranded, writer);
	if (held_fds_find(held, HELD_TASK_LOG))
		put(writer, *held_fds_find(held, HELD_TASK_LOG));

	int err = send_packet(writer);

	return writer->err ?: err;
}

static int open_socket(int ends[2])
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	/* This asks for as many packets as the kernel allows. */
	(void)setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ INT_MAX }, sizeof(int));
	return 0;
}

bool fd_store_save(struct held_fds *held)
{
	int ends[2];

	if (cds_list_empty(&held->registry->processes) && !held->registry->sources.root)
		return false;

	int err = open_socket(ends);

	if (!err) {
		err = put_everything(held, &(struct writer){ .socket = ends[0] });
		close(ends[0]);
		supervisor_store(ends[1]);
		close(ends[1]);
	}
	if (err)
		log_warning("cannot leave all the counters with systemd, so some outlive this "
			    "restart only if the consumer does: %s",
			    strerror(-err));
	return !err;
}

/* The Part at *@offset of @file, which this then moves past; or NULL. */
static const Consumer__Part *read_part(struct arena *arena, int file, off_t *offset)
{
	uint8_t header[FRAME_HEADER_SIZE];
	uint32_t length;

	if (pread(file, header, sizeof(header), *offset) != sizeof(header) ||
	    frame_parse_header(header, LIMIT_REPLY, &length))
		return NULL;

	uint8_t *bytes = arena_new(arena, uint8_t, length);

	*offset += FRAME_HEADER_SIZE + length;
	if (!bytes || pread(file, bytes, length, *offset - length) != (ssize_t)length)
		return NULL;
	return wire_unpack(arena, &consumer__part__descriptor, bytes, length);
}

/* @bundle may go on in the next packet. One that began in a skipped packet is skipped too. */
static int take_packet(struct held_fds *held, struct frame_fds *packet, struct fd_bundle *bundle)
{
	AUTO_ARENA arena = { 0 };
	size_t next_fd = 1;
	struct stat file;
	int err = 0;

	if (!packet->count || fstat(packet->fds[0], &file) < 0)
		return -EMFILE;
	for (off_t offset = 0; offset < file.st_size;) {
		const Consumer__Part *part = read_part(&arena, packet->fds[0], &offset);

		if (!part)
			return -EPROTO;

		bool has_fd = (part->position || part->descriptor_count) && next_fd < packet->count;
		int whole = fd_bundle_put_part(bundle, part,
					       has_fd ? take_fd(&packet->fds[next_fd++]) : -1);

		if (whole < 0)
			err = whole;
		/* The consumer's copy is never the older one. */
		if (whole > 0 && !held_fds_find(held, bundle->id)) {
			held_fds_receive(held, bundle, true);
			held->consumer->needs_refill = true;
		}
		if (whole)
			fd_bundle_close(bundle);
	}
	return err;
}

static int take_everything(struct held_fds *held, int socket)
{
	struct fd_bundle bundle = { 0 };
	int err = 0;

	while (socket >= 0) {
		struct frame_fds packet = { 0 };
		struct packet_header header = { 0 };
		ssize_t size = frame_try_receive(socket, &header, sizeof(header), &packet);

		if (size <= 0) {
			err = err || size == -EAGAIN ? err : (int)size;
			break;
		}
		if (header.version < PROTOCOL_VERSION ||
		    !features_cover(HANDOVER_FEATURES, header.required_features))
			err = -EPROTONOSUPPORT;
		else
			err = take_packet(held, &packet, &bundle) ?: err;
		while (packet.count)
			auto_close(&packet.fds[--packet.count]);
	}
	fd_bundle_close(&bundle);
	return err;
}

void fd_store_restore(struct held_fds *held)
{
	AUTO_CLOSE int socket = supervisor_take_stored();
	int err = take_everything(held, socket);

	if (err)
		log_warning("cannot take back all the counters that systemd kept: %s",
			    strerror(-err));
}

void fd_spill_open(struct held_fds *held)
{
	struct fd_bundle *kept = held_fds_find(held, HELD_SPILL);
	int *ends = held->spill.ends;
	int err;

	if (kept && kept->fd_count == 2) {
		ends[0] = take_fd(&kept->fds[0]);
		ends[1] = take_fd(&kept->fds[1]);
		err = take_everything(held, ends[1]);
	} else {
		err = open_socket(ends);
		fd_spill_offer(held);
	}
	if (err)
		log_warning("cannot use the socket for counters that a slow consumer has yet to "
			    "take: %s",
			    strerror(-err));
}

void fd_spill_offer(struct held_fds *held)
{
	struct fd_bundle bundle = { .id = HELD_SPILL,
				    .kind = CONSUMER__KIND__KIND_LISTENER,
				    .fds = held->spill.ends,
				    .fd_count = 2 };

	if (held->spill.ends[0] >= 0)
		consumer_link_offer(held->consumer, &bundle);
}

/* The oldest. The kernel closes the descriptors that nobody receives. */
static void discard_packets(struct fd_spill *spill, size_t count)
{
	for (; count; count--, spill->packet_count--)
		(void)frame_try_receive(spill->ends[1], &(char){ 0 }, 1, NULL);
}

/* What does not fit is a gap, should this daemon die before the consumer has it. */
void fd_spill_add(struct held_fds *held, struct process *process, struct group **groups,
		  size_t group_count)
{
	struct fd_spill *spill = &held->spill;
	struct writer writer = { .socket = spill->ends[0] };
	size_t old_count = spill->packet_count;

	if (writer.socket < 0 || !consumer_link_has_backlog(held->consumer))
		return;
	if (old_count < spill->compact_count + MOST_SMALL_PACKETS) {
		put(&writer, pidfd_bundle(process));
		for (size_t i = 0; i < group_count; i++)
			put_source(&writer, held, &groups[i]->source);
		(void)send_packet(&writer);
		spill->packet_count += writer.sent_count;
		return;
	}

	int err = put_everything(held, &writer);

	spill->packet_count += writer.sent_count;
	if (!err)
		discard_packets(spill, old_count);
	spill->compact_count = spill->packet_count;
}

void fd_spill_settle(struct held_fds *held)
{
	/* A daemon that stops hangs up, with whatever the consumer has yet to take. */
	if (held->registry->stopping || consumer_link_has_backlog(held->consumer))
		return;
	discard_packets(&held->spill, held->spill.packet_count);
	held->spill.compact_count = 0;
}
