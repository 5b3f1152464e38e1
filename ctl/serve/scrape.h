/* One reading of the daemon. It never fails: what could not be read is itself a metric. */
#pragma once

#include <stdio.h>

#include "ctl/client/client.h"

struct scraper {
	struct client *client;
	char *const *sessions; /* ends with NULL; if there are none, all */
	bool is_down;          /* as of the last scrape, so that only changes are logged */
};

void scrape(struct scraper *scraper, FILE *stream);
