/* What reading and writing a configuration agree on. See docs/reference/configuration.md. */
#pragma once

#include "ctl/cli/syntax.h"

#define CONFIG_VERSION 1

extern const struct syntax config_channel_syntax;
