#include "proto/parcel.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"

/* The kernel's default ceiling on the descriptors of a process. */
#define MOST_DESCRIPTORS (1u << 20)

static int allocate(struct parcel *parcel, Consumer__Kind kind, size_t state_size, size_t fd_count)
{
	parcel->kind = kind;
	parcel->state = malloc(state_size + 1);
	parcel->fds = calloc(fd_count + 1, sizeof(int));
	if (!parcel->state || !parcel->fds)
		return -ENOMEM;
	parcel->state_size = state_size;
	for (parcel->fd_count = 0; parcel->fd_count < fd_count; parcel->fd_count++)
		parcel->fds[parcel->fd_count] = -1;
	return 0;
}

int parcel_init(struct parcel *parcel, Consumer__Kind kind, const void *state, size_t state_size,
		size_t fd_count)
{
	int err = allocate(parcel, kind, state_size, fd_count);

	if (!err && state_size)
		memcpy(parcel->state, state, state_size);
	return err;
}

int parcel_init_packed(struct parcel *parcel, Consumer__Kind kind, const ProtobufCMessage *state,
		       size_t fd_count)
{
	int err = allocate(parcel, kind, protobuf_c_message_get_packed_size(state), fd_count);

	if (!err)
		protobuf_c_message_pack(state, parcel->state);
	return err;
}

void parcel_forget(struct parcel *parcel)
{
	free(parcel->state);
	free(parcel->fds);
	*parcel = (struct parcel){ 0 };
}

void parcel_close(struct parcel *parcel)
{
	for (size_t i = 0; i < parcel->fd_count; i++)
		auto_close(&parcel->fds[i]);
	parcel_forget(parcel);
}

size_t parcel_part_count(const struct parcel *parcel)
{
	return parcel->fd_count ? parcel->fd_count : 1;
}

int parcel_get_part(const struct parcel *parcel, size_t position, Consumer__Part *part)
{
	consumer__part__init(part);
	part->source = parcel->id;
	part->position = position;
	if (!position) {
		part->kind = parcel->kind;
		part->state = (ProtobufCBinaryData){ parcel->state_size, parcel->state };
		part->descriptor_count = parcel->fd_count;
	}
	return position < parcel->fd_count ? parcel->fds[position] : -1;
}

/* One that was withdrawn half way is simply followed by the next. */
static int begin(struct parcel *parcel, const Consumer__Part *part)
{
	parcel_close(parcel);
	if (part->descriptor_count > MOST_DESCRIPTORS)
		return -EPROTO;
	parcel->id = part->source;
	return parcel_init(parcel, part->kind, part->state.data, part->state.len,
			   part->descriptor_count);
}

int parcel_put_part(struct parcel *parcel, const Consumer__Part *part, int fd)
{
	AUTO_CLOSE int received = fd;
	int err = part->position ? 0 : begin(parcel, part);

	if (err)
		return err;
	if (part->source != parcel->id || part->position >= parcel_part_count(parcel))
		return -EPROTO;
	if (parcel->fd_count && parcel->fds[part->position] < 0)
		parcel->fds[part->position] = take_fd(&received);
	if (part->position + 1 < parcel_part_count(parcel))
		return 0;
	/* The kernel drops a descriptor that there is no room for. */
	for (size_t i = 0; i < parcel->fd_count; i++)
		if (parcel->fds[i] < 0)
			return -EMFILE;
	return 1;
}
