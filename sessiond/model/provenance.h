/* Which configuration a session, channel or trigger came from; see transaction.h. */
#pragma once

#include <stdint.h>

struct provenance {
	char *origin;  /* NULL if from none */
	uint64_t mark; /* of the last transaction that wanted it */
};
