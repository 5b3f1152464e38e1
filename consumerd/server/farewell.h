/*
 * The kernel takes tens of milliseconds to detach a tracepoint or a probe, one at a time on the
 * whole machine, and a process cannot finish exiting before that. Only the last close detaches.
 */
#pragma once

/*
 * If this process has many BPF links, forks one that holds them and nothing else, and exits when
 * this one does. If it cannot, exiting is only slower.
 */
void farewell_to_links(void);
