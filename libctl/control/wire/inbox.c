#include "libctl/control/wire/inbox.h"

#include <errno.h>

#include "libctl/control/wire/message.h"

size_t inbox_room(struct inbox *inbox, uint8_t **place)
{
	if (!inbox->body) {
		*place = inbox->header + inbox->filled;
		return FRAME_HEADER_SIZE - inbox->filled;
	}
	size_t done = inbox->filled - FRAME_HEADER_SIZE;

	*place = inbox->body + done;
	return inbox->length - done;
}

int inbox_advance(struct inbox *inbox, size_t count, uint32_t limit)
{
	inbox->filled += count;
	if (inbox->body || inbox->filled < FRAME_HEADER_SIZE)
		return 0;
	int err = frame_parse_header(inbox->header, limit, &inbox->length);

	if (!err) {
		inbox->body = malloc(inbox->length ? inbox->length : 1);
		err = inbox->body ? 0 : -ENOMEM;
	}
	if (err)
		inbox_clear(inbox);
	return err;
}

void *inbox_take(struct inbox *inbox, const ProtobufCMessageDescriptor *type)
{
	void *message = message_unpack(type, inbox->body, inbox->length);
	int cause = errno;

	inbox_clear(inbox);
	errno = cause;
	return message;
}

void inbox_clear(struct inbox *inbox)
{
	free(inbox->body);
	*inbox = (struct inbox){ 0 };
}
