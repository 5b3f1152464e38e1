#include "sessiond/control/command.h"

#include "base/scoped.h"

void *command_defer(const struct command_call *call, size_t size)
{
	struct deferred_call *deferred = calloc(1, size);

	if (!deferred)
		return NULL;
	deferred->arena.block = TAKE(call->arena->block);
	deferred->call = *call;
	deferred->call.arena = &deferred->arena;
	deferred->call.refusal = &deferred->refusal;
	deferred->call.session = NULL;
	reply_hold(call->reply);
	return deferred;
}

void command_finish(struct deferred_call *deferred, int err)
{
	if (err)
		reply_refuse(deferred->call.reply, err, &deferred->refusal);
	reply_release(deferred->call.reply);
	arena_release(&deferred->arena);
	free(deferred);
}
