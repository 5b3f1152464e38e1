/*
 * The output of `show-maps`, as text or JSON: a table of values for each channel, owner or CPU, and
 * under them what was dropped. `run`, `top` and `diff` borrow its titles and its wording of drops.
 */
#pragma once

#include <stdio.h>

#include "ctl/json/document.h"
#include "ctl/show/sheet.h"

/* Each table begins with an empty line. */
void show_channel(FILE *stream, const struct channel *channel, const struct selection *selection,
		  const char *title);
void show_maps(FILE *stream, const struct reading *reading, const struct selection *selection);

/* Begins the JSON document, which then takes channels. */
void open_tables(struct document *document, const struct tally_session_info *session);

/* Adds the selected ones of @count @channels, which are @reading's or changes that end with it. */
void add_tables(struct document *document, const struct reading *reading,
		const struct channel *channels, size_t count, const struct selection *selection);

/* Prints what changed in each interval. Takes --session, --interval and --count from @arguments. */
int show_intervals(struct client *client, const struct arguments *arguments,
		   const struct selection *selection);

/* Such as "Dropped 2 events: map full". The caller frees it. */
char *drop_text(const struct channel *channel, const struct drop *drop);

/* Such as "map full". */
const char *drop_reason_text(enum tally_map_drop_reason reason);

/* Such as "Channel c (user)". The caller frees it. */
char *channel_title(const struct channel *channel);

/* Such as "PID 7 (nginx)". The caller frees it. */
char *owner_title(const struct group *group);

/* A user has a group for each width. Two groups with one PID are two processes. */
size_t count_groups_of_owner(const struct group *first, const struct group *end);
