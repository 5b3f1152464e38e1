#include "consumerd/source/legend.h"

#include "base/scoped.h"

static bool is_well_formed(const Consumer__Legend *legend)
{
	const Consumer__Reading *baseline = legend->baseline;

	return !baseline ||
	       ((legend->bits == 32 || legend->bits == 64) &&
		baseline->n_slots == baseline->n_values && baseline->n_cpus == baseline->n_values);
}

Consumer__Legend *legend_copy(const Consumer__Legend *legend)
{
	if (!is_well_formed(legend))
		return NULL;

	AUTO_FREE uint8_t *packed = malloc(consumer__legend__get_packed_size(legend) + 1);

	return packed ? consumer__legend__unpack(NULL, consumer__legend__pack(legend, packed),
						 packed)
		      : NULL;
}

void legend_free(Consumer__Legend *legend)
{
	if (legend)
		consumer__legend__free_unpacked(legend, NULL);
}
