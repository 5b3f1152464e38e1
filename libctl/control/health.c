#include <tally/health.h>

#include "libctl/control/call.h"

/* The wire's message under another name. */
struct tally_health {
	Rpc__Health message;
};

enum tally_error tally_get_health(struct tally *handle, struct tally_health **health)
{
	AUTO(reply) reply = NULL;

	if (!handle || !health)
		return fail_argument(handle);
	enum tally_error err = call(handle, REQUEST(GET_HEALTH, get_health, EMPTY_BODY),
				    RPC__REPLY__BODY_HEALTH, &reply);

	if (!err)
		*health = (struct tally_health *)TAKE(reply->message->health);
	return err;
}

void tally_health_destroy(struct tally_health *health)
{
	message_free(health);
}

bool tally_health_get(const struct tally_health *health, enum tally_health_figure figure,
		      uint64_t *value)
{
	if (!health || !value || (size_t)figure >= health->message.n_figures)
		return false;
	*value = health->message.figures[figure];
	return true;
}
