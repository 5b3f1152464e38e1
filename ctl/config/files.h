/* Finds and reads the files of a configuration. */
#pragma once

#include "ctl/client/client.h"

/* The absolute path by which the daemon knows what @path brought. The caller frees it. NULL for a
 * stream, whose name says nothing about what comes through it. */
char *config_origin(const char *path);

/* @path is a file, a directory of them, or "-". */
int config_read_path(struct client *client, const char *path, bool may_be_missing,
		     struct tally_configuration *configuration);
