/* Limits and their use as messages. */
#pragma once

#include "base/arena.h"
#include "proto/control.pb-c.h"
#include "sessiond/model/quota.h"

/* All of @viewer's own. For administrators also the totals, and what each other user has used. */
int wire_quotas(Rpc__Health *health, struct arena *arena, struct account *viewer);
