/* PCP's memory-mapped values. Its adds are not atomic, so each thread has a file of its own. */
#include <err.h>
#include <pcp/pmapi.h>
/* After pmapi.h, which it needs. */
#include <pcp/mmv_stats.h>

#include "tests/bench/programs/work.h"

#define ROUTE_DOMAIN 1

static struct {
	void *map;
	pmAtomValue *held;
} files[2];

/* In $PCP_TMP_DIR/mmv/. */
static void open_file(int thread, const char *name)
{
	const pmUnits events = MMV_UNITS(0, 0, 1, 0, 0, PM_COUNT_ONE);
	mmv_registry_t *registry = mmv_stats_registry(name, 1 + thread, 0);

	mmv_stats_add_indom(registry, ROUTE_DOMAIN, "", "");
	for (int i = 0; i < ROUTE_COUNT; i++)
		mmv_stats_add_instance(registry, ROUTE_DOMAIN, i, routes[i]);
	mmv_stats_add_metric(registry, "held", 1, MMV_TYPE_U64, MMV_SEM_COUNTER, events, 0, "", "");
	mmv_stats_add_metric(registry, "requests", 2, MMV_TYPE_U64, MMV_SEM_COUNTER, events,
			     ROUTE_DOMAIN, "", "");
	files[thread].map = mmv_stats_start(registry);
	if (!files[thread].map)
		err(EXIT_FAILURE, "mmv_stats_start");
	files[thread].held = mmv_lookup_value_desc(files[thread].map, "held", NULL);
}

__attribute__((constructor)) static void open_files(void)
{
	open_file(0, "first");
	open_file(1, "second");
}

LOOP(count_held, FAST_ROUND, mmv_inc(files[thread].map, files[thread].held))
LOOP(count_route, SLOW_ROUND, mmv_stats_inc(files[thread].map, "requests", routes[ROUTE_OF(i)]))

static int64_t held_total(void)
{
	return files[0].held->ll + files[1].held->ll;
}

static int64_t route_total(void)
{
	int64_t total = 0;

	for (int thread = 0; thread < 2; thread++)
		for (int i = 0; i < ROUTE_COUNT; i++)
			total +=
				mmv_lookup_value_desc(files[thread].map, "requests", routes[i])->ll;
	return total;
}

const struct work module_works[] = {
	{ "mmv_held", count_held, FAST_ROUND, held_total },
	{ "mmv_route", count_route, SLOW_ROUND, route_total },
	{ 0 },
};
