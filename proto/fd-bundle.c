#include "proto/fd-bundle.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"

/* The kernel's default ceiling on the descriptors of a process. */
#define MOST_DESCRIPTORS (1u << 20)

static int allocate(struct fd_bundle *bundle, Consumer__Kind kind, size_t state_size,
		    size_t fd_count)
{
	bundle->kind = kind;
	bundle->state = malloc(state_size + 1);
	bundle->fds = calloc(fd_count + 1, sizeof(int));
	if (!bundle->state || !bundle->fds)
		return -ENOMEM;
	bundle->state_size = state_size;
	for (bundle->fd_count = 0; bundle->fd_count < fd_count; bundle->fd_count++)
		bundle->fds[bundle->fd_count] = -1;
	return 0;
}

int fd_bundle_init(struct fd_bundle *bundle, Consumer__Kind kind, const void *state,
		   size_t state_size, size_t fd_count)
{
	int err = allocate(bundle, kind, state_size, fd_count);

	if (!err && state_size)
		memcpy(bundle->state, state, state_size);
	return err;
}

int fd_bundle_init_packed(struct fd_bundle *bundle, Consumer__Kind kind,
			  const ProtobufCMessage *state, size_t fd_count)
{
	int err = allocate(bundle, kind, protobuf_c_message_get_packed_size(state), fd_count);

	if (!err)
		protobuf_c_message_pack(state, bundle->state);
	return err;
}

void fd_bundle_forget(struct fd_bundle *bundle)
{
	free(bundle->state);
	free(bundle->fds);
	*bundle = (struct fd_bundle){ 0 };
}

void fd_bundle_close(struct fd_bundle *bundle)
{
	for (size_t i = 0; i < bundle->fd_count; i++)
		auto_close(&bundle->fds[i]);
	fd_bundle_forget(bundle);
}

size_t fd_bundle_part_count(const struct fd_bundle *bundle)
{
	return bundle->fd_count ? bundle->fd_count : 1;
}

int fd_bundle_get_part(const struct fd_bundle *bundle, size_t position, Consumer__Part *part)
{
	consumer__part__init(part);
	part->source = bundle->id;
	part->position = position;
	if (!position) {
		part->kind = bundle->kind;
		part->state = (ProtobufCBinaryData){ bundle->state_size, bundle->state };
		part->descriptor_count = bundle->fd_count;
	}
	return position < bundle->fd_count ? bundle->fds[position] : -1;
}

/* One that was withdrawn half way is simply followed by the next. */
static int begin(struct fd_bundle *bundle, const Consumer__Part *part)
{
	fd_bundle_close(bundle);
	if (part->descriptor_count > MOST_DESCRIPTORS)
		return -EPROTO;
	bundle->id = part->source;
	return fd_bundle_init(bundle, part->kind, part->state.data, part->state.len,
			      part->descriptor_count);
}

int fd_bundle_put_part(struct fd_bundle *bundle, const Consumer__Part *part, int fd)
{
	AUTO_CLOSE int received = fd;
	int err = part->position ? 0 : begin(bundle, part);

	if (err)
		return err;
	if (part->source != bundle->id || part->position >= fd_bundle_part_count(bundle))
		return -EPROTO;
	if (bundle->fd_count && bundle->fds[part->position] < 0)
		bundle->fds[part->position] = take_fd(&received);
	if (part->position + 1 < fd_bundle_part_count(bundle))
		return 0;
	/* The kernel drops a descriptor that there is no room for. */
	for (size_t i = 0; i < bundle->fd_count; i++)
		if (bundle->fds[i] < 0)
			return -EMFILE;
	return 1;
}
