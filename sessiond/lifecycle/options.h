/* This parses tally-sessiond's command line, and takes the defaults from the machine. */
#pragma once

#include <stdbool.h>

#include "sessiond/lifecycle/daemon.h"

struct options {
	struct daemon_options daemon;
	bool daemonize;
	int ready_fd;
};

/* Exits for --help and --version, and with status 2 for a mistake. */
void options_parse(struct options *options, int argc, char **argv);
