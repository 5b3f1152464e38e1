/* One reading of the daemon. It never fails: what could not be read is itself a metric. */
#pragma once

#include <stdio.h>

#include "ctl/client/client.h"

struct scraper {
	struct client *client;
	char *const *sessions; /* ends with NULL; if there are none, all */
	bool is_down;          /* as of the last scrape, so that only changes are logged */
	uint64_t start_time;   /* of the daemon that last answered; 0 before any has */
	int64_t restarts;
};

void scrape(struct scraper *scraper, FILE *stream);
