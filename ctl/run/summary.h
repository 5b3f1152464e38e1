/* What `run` prints for people. */
#pragma once

#include <stdio.h>

#include "ctl/client/reading.h"
#include "ctl/run/command.h"

/* How @command ended, and the channels that have anything to show, without their invented names. */
void show_summary(FILE *stream, const struct command *command, const struct reading *reading);
