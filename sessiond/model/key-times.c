#include "sessiond/model/key-times.h"

#include <inttypes.h>
#include <stdio.h>

#include "kernel/pmu/estimate.h"
#include "proto/cells.h"

void keys_take_times(struct keys *keys, cells_t *values)
{
	size_t kept = 0;

	array_for_each (key, &keys->all)
		(*key)->times = (struct key_times){ 0 };
	array_for_each (cell, values) {
		struct key_times *times = &keys->all.items[cell->index]->times;
		uint64_t amount = cell->sum.value < 0 ? 0 : cell->sum.value;

		if (cell->cpu == CELL_TIME_ENABLED) {
			times->enabled = amount;
		} else if (cell->cpu == CELL_TIME_RUNNING) {
			times->running = amount;
		} else {
			times->estimate += cell_is_detail(cell->cpu) ? 0 : amount;
			values->items[kept++] = *cell;
		}
	}
	values->count = kept;
	array_for_each (key, &keys->all) {
		struct key_times *times = &(*key)->times;

		/* A shortfall from before a clear may since have shrunk to what counts as drift. */
		if (times->enabled < times->running)
			times->enabled = times->running;
		times->estimate = pmu_estimate(times->estimate, times->enabled, times->running);
	}
}

char *key_describe_times(const struct key *key)
{
	const struct key_times *times = &key->times;
	/* Rounded down, so that it never says 100.0%. */
	unsigned int permille = (unsigned int)(1000.0L * times->running / times->enabled);
	char turn[128] = "has not had its turn on the PMU (count fewer events at once)";
	char *note;

	if (times->running)
		snprintf(turn, sizeof(turn),
			 "shared the PMU, and ran %u.%u%% of the time (estimate: %" PRIu64 ")",
			 permille / 10, permille % 10, times->estimate);
	return asprintf(&note, "%s%s%s", turn, key->note ? "; " : "", key->note ?: "") < 0 ? NULL
											   : note;
}
