/* Keeps each program's plan current. Making a plan is what admits its fixed keys. */
#pragma once

#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/program.h"

int planner_refresh(struct daemon *daemon, struct program *program);

/* Of the running programs that have yet to meet @realm's rules. No quota makes this fail. */
int planner_refresh_realm(struct daemon *daemon, realm_t realm);
