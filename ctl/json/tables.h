/* show-maps in JSON. */
#pragma once

#include "ctl/json/document.h"
#include "ctl/show/selection.h"

/* Begins the document, which then takes channels. */
void open_tables(struct document *document, const struct tally_session_info *session);

/* Adds the selected ones of @count @channels, which are @reading's or changes that end with it. */
void add_tables(struct document *document, const struct reading *reading,
		const struct channel *channels, size_t count, const struct selection *selection);
