/* The names that users give to sessions, channels and triggers. */
#pragma once

#include "sessiond/model/refusal.h"

/* @what is "session", "channel" or "trigger". */
int name_check(const char *what, const char *name, struct refusal *refusal);
