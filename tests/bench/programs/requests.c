/* The traffic of a small web service, the same for Tally and for its peers. */
#include <stddef.h>

#include "tests/bench/programs/work.h"

const char *const routes[ROUTE_COUNT] = {
	"/cart",
	"/login",
	"/health",
	"/checkout",
	"/api/v1/users",
	"/api/v1/items",
	"/api/v1/orders",
	"/static/app.min.js",
	"/api/v1/items/search",
	"/api/v1/users/:id/orders",
	"/api/v1/orders/:id/shipment",
	"/api/v1/orders/:id/invoice.pdf",
};

const int statuses[STATUS_COUNT] = { 200, 304, 404, 500 };

uint8_t requests[REQUEST_COUNT];

/* parts/events.py draws the same numbers, to know each key's total. */
__attribute__((constructor)) static void draw_requests(void)
{
	uint32_t state = 1;

	for (size_t i = 0; i < REQUEST_COUNT; i++) {
		state = state * 1664525 + 1013904223;
		requests[i] = (state >> 16) % (ROUTE_COUNT * STATUS_COUNT);
	}
}
