#include "ctl/config/schema.h"

#include <string.h>

#include "ctl/client/channel.h"

static const struct option_spec channel_options[] = {
	{ "name", 0, "NAME", .required = true },
	CHANNEL_OPTIONS,
	{ 0 },
};

const struct syntax config_channel_syntax = { .options = channel_options };
