/*
 * Shares the loop among users, and not among connections, of which one user can have thousands.
 *
 * A user's requests get one slice of each turn of the loop; the rest wait in that user's line.
 * After a long request, an ordinary user also leaves the loop to the others for as long again.
 */
#pragma once

#include <urcu/list.h>
#include <uv.h>

struct peer;

struct turns {
	uv_timer_t timer; /* runs only while somebody waits */
	struct cds_list_head accounts;
};

void turns_init(struct turns *turns, uv_loop_t *loop);

/* Has the peer's frame delivered, now or later. */
void turns_take(struct turns *turns, struct peer *peer);

/* Lets a peer that waits go, without its frame. */
void turns_leave(struct peer *peer);
