/* What a process tells the daemon at an attach; see Request in proto/attach.proto. */
#pragma once

#include "libctl/event/exchange.h"

struct request {
	struct bytes frame;
	uint64_t *missed; /* by site, as the frame has them; NULL if there are none */
};

/* In the exchange's scratch memory. */
int request_build(struct request *request, const struct exchange *exchange);

/* Once the daemon has noted the events that the request says were missed. */
void request_forget_missed(const struct request *request, const struct exchange *exchange);
