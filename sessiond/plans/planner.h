/*
 * A plan tells an application what to count at each of its sites. The planner keeps each program's
 * plan up with the rules. Making a plan is what admits its fixed keys to their channels.
 */
#pragma once

#include "sessiond/model/program.h"
#include "sessiond/model/registry.h"

int planner_refresh(struct program *program);

/* Of the running programs that have yet to meet @realm's rules. No quota makes this fail. */
int planner_refresh_realm(struct registry *registry, realm_t realm);
