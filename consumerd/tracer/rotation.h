/*
 * A rotation gives a tracer's room back. The session daemon has the consumer open the other area of
 * the pool, keeps what the closed one counted, and then has that wiped; see Reclamation in
 * consumer.proto. Each step is marked in the pool once it is done, so a consumer that is killed
 * leaves nothing that its successor cannot finish.
 */
#pragma once

#include "consumerd/tracer/tracer.h"

/* Says in @reading how the areas stand. Call it before the cells are read: it may wait for
 * programs. */
int rotation_report(struct tracer *tracer, Consumer__Reading *reading);

int rotation_reclaim(struct tracer *tracer, const Consumer__Reclamation *reclamation);
