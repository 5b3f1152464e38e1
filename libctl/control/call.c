#include "libctl/control/call.h"

#include "libctl/control/wire/link.h"

struct reply *reply_ref(struct reply *reply)
{
	atomic_fetch_add(&reply->references, 1);
	return reply;
}

void reply_unref(struct reply *reply)
{
	if (!reply || atomic_fetch_sub(&reply->references, 1) > 1)
		return;
	message_free(reply->message);
	handle_unref(reply->handle);
	free(reply);
}

static bool changes_nothing(const Rpc__Request *request)
{
	switch (request->body_case) {
	case RPC__REQUEST__BODY_LIST_SESSIONS:
	case RPC__REQUEST__BODY_LIST_TRIGGERS:
	case RPC__REQUEST__BODY_LIST_EVENTS:
	case RPC__REQUEST__BODY_LIST_KERNEL_EVENTS:
	case RPC__REQUEST__BODY_EXPLAIN:
	case RPC__REQUEST__BODY_GET_HEALTH:
		return true;
	case RPC__REQUEST__BODY_READ:
		return !request->read->reset;
	case RPC__REQUEST__BODY_APPLY:
		return request->apply->dry_run;
	default:
		return false;
	}
}

/* A connection from an earlier call may have died unnoticed, so it earns one more try. */
static enum tally_error exchange(struct link *link, Rpc__Request *request, int64_t deadline,
				 Rpc__Reply **message, struct fault *failure)
{
	for (bool fresh = !link_is_usable(link);; fresh = true) {
		enum tally_error err = fresh ? link_open(link, deadline, failure) : TALLY_OK;

		if (err)
			return err;
		err = link_exchange(link, request, deadline, message, failure);
		if (!err || link->open)
			return err;

		bool hung_up = err == TALLY_ERR_DISCONNECTED || err == TALLY_ERR_BUSY;

		if (link->delivered && !changes_nothing(request))
			return failure_set(failure, hung_up ? TALLY_ERR_DISCONNECTED : err,
					   "%s; the request may have taken effect",
					   failure->message);
		if (fresh || !hung_up)
			return err;
	}
}

static enum tally_error request_message(struct tally *handle, Rpc__Request *request,
					Rpc__Reply **message)
{
	/* Kept apart, so that a first try that fails leaves no trace when the second succeeds. */
	struct fault failure;

	if (handle->flags & TALLY_O_NODEV)
		return fail_plain(handle, TALLY_ERR_NOT_CONNECTED);
	enum tally_error err =
		exchange(&handle->link, request, deadline_from_timeout(handle->timeout_ms), message,
			 &failure);

	return err ? fail(handle, err, "%s", failure.message) : TALLY_OK;
}

enum tally_error call(struct tally *handle, Rpc__Request *request, Rpc__Reply__BodyCase expected,
		      struct reply **out)
{
	AUTO(reply) reply = calloc(1, sizeof(*reply));

	if (!reply)
		return fail_memory(handle);
	reply->references = 1;
	reply->handle = handle_ref(handle);

	enum tally_error err = request_message(handle, request, &reply->message);

	if (err)
		return err;
	if (reply->message->body_case != expected)
		return fail_reply(handle, "it is of the wrong kind");
	*out = TAKE(reply);
	return TALLY_OK;
}

enum tally_error call_for_status(struct tally *handle, Rpc__Request *request)
{
	AUTO_MESSAGE Rpc__Reply *message = NULL;

	return request_message(handle, request, &message);
}
