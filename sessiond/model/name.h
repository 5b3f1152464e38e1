/*
 * Checks the names and keys that clients send. The validator (rules/check.h) decides, and these
 * turn what it finds into the daemon's refusals.
 */
#pragma once

#include "rules/check.h"
#include "sessiond/model/refusal.h"

int refuse_fault(struct refusal *refusal, const struct fault *fault);

/* @what is "session", "channel" or "trigger". */
int name_check(const char *what, const char *name, struct refusal *refusal);

/* For a key that is not a template. */
int key_check(const char *key, struct refusal *refusal);
