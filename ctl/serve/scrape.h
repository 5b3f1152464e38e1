/* One reading of the daemon. It never fails: what could not be read is itself a metric. */
#pragma once

#include "ctl/client/client.h"
#include "ctl/metrics/page.h"

struct scraper {
	struct client *client;
	char *const *sessions; /* ends with NULL; if there are none, all */
	bool is_down;          /* as of the last scrape, so that only changes are logged */
};

/* The caller frees the page. */
struct page *scrape(struct scraper *scraper);
