/*
 * A call sends one request on a handle and waits for the reply, reconnecting if that is safe. The
 * objects that are made from a reply share it, by a count of references.
 */
#pragma once

#include "libctl/control/handle.h"

struct reply {
	atomic_size_t references;
	struct tally *handle;
	Rpc__Reply *message;
};

struct reply *reply_ref(struct reply *reply);

/* Accepts NULL. */
void reply_unref(struct reply *reply);
DEFINE_AUTO(reply, reply_unref)

/* REQUEST(READ, read, &body) is a pointer to a request that lasts for the enclosing block. */
#define REQUEST(kind, member, body)                                                   \
	(&(Rpc__Request){ .base = PROTOBUF_C_MESSAGE_INIT(&rpc__request__descriptor), \
			  .body_case = RPC__REQUEST__BODY_##kind,                     \
			  .member = (body) })

/* Bodies with the same lifetime. @text may be NULL. */
#define NAME_BODY(text)                                                         \
	(&(Rpc__Name){ .base = PROTOBUF_C_MESSAGE_INIT(&rpc__name__descriptor), \
		       .name = to_wire(text) })
#define EMPTY_BODY (&(Rpc__Empty)RPC__EMPTY__INIT)

/* Makes a request whose reply has a body of kind @expected. Failures are recorded on @handle. */
enum tally_error call(struct tally *handle, Rpc__Request *request, Rpc__Reply__BodyCase expected,
		      struct reply **out);

/* Likewise when only success matters. */
enum tally_error call_for_status(struct tally *handle, Rpc__Request *request);

/* For a reply that contradicts itself or the request. */
#define fail_reply(handle, fault) \
	fail(handle, TALLY_ERR_PROTOCOL, "the peer sent a malformed reply: %s", fault)
