#pragma once

#include <tally/trigger.h>

#include "libctl/control/handle.h"

/* Borrows from @trigger, but for the array of actions, which the caller frees. */
enum tally_error trigger_to_wire(struct tally *handle, const struct tally_trigger *trigger,
				 Rpc__Trigger *message);
