/* Memory for the length of one attach, without malloc, which the event may have interrupted. */
#pragma once

#include <stddef.h>

/* Zero is empty. */
struct scratch {
	struct scratch_chunk *chunk;
};

/* Zeroed, or NULL. */
void *scratch_alloc(struct scratch *scratch, size_t size);
void scratch_release(struct scratch *scratch);
