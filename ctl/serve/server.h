/* Answers HTTP on one thread of its own, so a scraper is never used by two at once. */
#pragma once

#include "ctl/serve/scrape.h"

struct server;

/* Takes @listener over. A connection is closed after @idle_seconds of silence. */
int server_start(int listener, struct scraper *scraper, unsigned int idle_seconds,
		 struct server **out);

/* Waits for a scrape that is under way. */
void server_stop(struct server *server);
DEFINE_AUTO(server, server_stop)
