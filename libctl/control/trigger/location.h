/* A probe's location. The public types of locations are this one under other names. */
#pragma once

#include "libctl/control/handle.h"
#include "rules/probe-location.h"

struct location {
	struct probe_location parts; /* its path is absolute */
	char text[LIMIT_LOCATION_LENGTH + 1];
};

/* From a user's spelling, for a probe's @type of rule. @handle may be NULL. The caller frees it. */
enum tally_error location_create(struct tally *handle, enum rule_type type, const char *text,
				 struct location **out);
