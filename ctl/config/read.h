/* Reads configurations. Nothing here needs a daemon. */
#pragma once

#include "ctl/client/client.h"

/* Adds what these bytes, which messages call @name, describe. */
int config_read(struct client *client, const char *name, const char *bytes, size_t size,
		struct tally_configuration *configuration);
