/*
 * Configuration files: sessions, channels and triggers in YAML, which `tallyctl load` reads and
 * `tallyctl save` writes. The keys of a channel or a trigger are its options on the command line.
 * docs/reference/configuration.md describes the format. Nothing here needs a daemon.
 */
#pragma once

#include <stdio.h>

#include "ctl/cli/syntax.h"
#include "ctl/client/client.h"

#define CONFIG_VERSION 1

extern const struct syntax config_channel_syntax;

/* The absolute path by which the daemon knows what @path brought. The caller frees it. NULL for a
 * stream, whose name says nothing about what comes through it. */
char *config_origin(const char *path);

/* @path is a file, a directory of them, or "-". */
int config_read_path(struct client *client, const char *path, bool may_be_missing,
		     struct tally_configuration *configuration);

/* Adds what these bytes, which messages call @name, describe. */
int config_read(struct client *client, const char *name, const char *bytes, size_t size,
		struct tally_configuration *configuration);

struct config_contents {
	const struct tally_session_info **sessions;
	size_t session_count;
	const struct tally_trigger **triggers;
	size_t trigger_count;
};

/* Writes as a person would: no defaults, and no needless quotes. */
void config_write(FILE *stream, const struct config_contents *contents);

/* Any text as YAML on one line, in the plainest form that reads back and is safe to show. */
void scalar_write(FILE *stream, const char *text);
