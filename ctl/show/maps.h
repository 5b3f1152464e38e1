/* A reading as tables: one for each channel, owner or CPU, and under them what was dropped. */
#pragma once

#include <stdio.h>

#include "ctl/show/sheet.h"

/* @owner is NULL for a whole channel's table, and @cpu may be EVERY_CPU. */
typedef void table_visitor(void *context, const struct sheet *sheet, const struct group *owner,
			   int cpu);

/* Fills a sheet for each table that @selection asks for. False if it has none of the owners. */
bool for_each_table(const struct channel *channel, const struct selection *selection,
		    table_visitor *visit, void *context);

/* Each table begins with an empty line. */
void show_channel(FILE *stream, const struct channel *channel, const struct selection *selection,
		  const char *title);
void show_maps(FILE *stream, const struct reading *reading, const struct selection *selection);
void show_everything(FILE *stream, const struct reading *reading);

/* Such as "Channel c (user)". The caller frees it. */
char *channel_title(const struct channel *channel);

/* Such as "PID 7 (nginx)". The caller frees it. */
char *owner_title(const struct group *group);

/* A user has a group for each width. Two groups with one PID are two processes. */
size_t count_groups_of_owner(const struct group *first, const struct group *end);
