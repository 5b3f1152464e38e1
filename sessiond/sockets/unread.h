/*
 * Descriptors that were sent to an ordinary user, and are still in the socket.
 *
 * The kernel counts those against the sender, even after it has hung up, and at its descriptor
 * limit lets it send none to anybody. So they stay charged to the receiver until it takes them.
 */
#pragma once

#include <urcu/list.h>
#include <uv.h>

struct peer;

struct unread {
	uv_timer_t timer; /* runs only while there are any; no event says that they were taken */
	uint64_t delay_ms;
	struct cds_list_head replies;
};

void unread_init(struct unread *unread, uv_loop_t *loop);
void unread_clear(struct unread *unread);

/* Before sending @count descriptors, which -EDQUOT forbids, and after. */
int unread_check(const struct peer *peer, size_t count);
void unread_note(struct peer *peer, size_t count);
