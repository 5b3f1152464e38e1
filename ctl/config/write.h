/* Writes a configuration as a person would: no defaults, and no needless quotes. */
#pragma once

#include <stdio.h>

#include "ctl/client/objects.h"

struct config_contents {
	const struct tally_session_info **sessions;
	size_t session_count;
	const struct tally_trigger **triggers;
	size_t trigger_count;
};

void config_write(FILE *stream, const struct config_contents *contents);
