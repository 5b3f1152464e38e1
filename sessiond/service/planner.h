/* Keeps each program's plan current. Making a plan is what admits its fixed keys. */
#pragma once

#include "sessiond/model/program.h"
#include "sessiond/service/daemon.h"

int planner_refresh(struct daemon *daemon, struct program *program);

/* Of the programs that are running. */
int planner_refresh_all(struct daemon *daemon);
