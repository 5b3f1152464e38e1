/* A schema is needed for as long as a program can add a record to it, or one has. */
#pragma once

#include "consumerd/tracer/tracer.h"

/* Frees the others, if they are many. Every program of the tracer has to be one of @plan's. */
void sweep_schemas(struct tracer *tracer, const Tracer__Plan *plan);
