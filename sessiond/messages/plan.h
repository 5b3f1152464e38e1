/* A plan, packed as applications get it. */
#pragma once

#include "sessiond/model/plan.h"
#include "sessiond/model/program.h"

int wire_plan(struct program_plan *packed, const struct plan *plan);
