/*
 * ThreadSanitizer cannot see into liburcu, so these tell it of the order that liburcu provides:
 * what a thread does before it releases @object precedes what another does after it acquires
 * @object later. In any other build they do nothing.
 */
#pragma once

void rcu_order_release(const void *object);
void rcu_order_acquire(const void *object);
