/* prometheus-cpp, used as its documentation shows. */
#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <string>

extern "C" {
#include "tests/bench/programs/work.h"
}

namespace
{
using Counters = prometheus::Family<prometheus::Counter>;

/* The buckets that Tally's samples fall in. */
prometheus::Histogram::BucketBoundaries powers_of_two()
{
	prometheus::Histogram::BucketBoundaries bounds = { 0 };

	for (int64_t bound = 1; bound <= REQUEST_COUNT; bound *= 2)
		bounds.push_back(static_cast<double>(bound));
	return bounds;
}

prometheus::Registry registry;

Counters &add_family(const char *name)
{
	return prometheus::BuildCounter().Name(name).Register(registry);
}

Counters &held_family = add_family("held");
Counters &by_parity = add_family("by_parity");
Counters &by_route = add_family("by_route");
Counters &by_both = add_family("by_both");
prometheus::Counter &held = held_family.Add({});
prometheus::Histogram &samples =
	prometheus::BuildHistogram().Name("samples").Register(registry).Add({}, powers_of_two());

int64_t total(const Counters &family)
{
	double sum = 0;

	for (const auto &collected : family.Collect())
		for (const auto &metric : collected.metric)
			sum += metric.counter.value;
	return static_cast<int64_t>(sum);
}

void count_request(int64_t i)
{
	by_both.Add({ { "route", routes[ROUTE_OF(i)] },
		      { "status", std::to_string(statuses[STATUS_OF(i)]) } })
		.Increment();
}

LOOP(count_held, SLOW_ROUND, held.Increment())
LOOP(count_parity, SLOW_ROUND, by_parity.Add({ { "parity", i & 1 ? "odd" : "even" } }).Increment())
LOOP(count_route, SLOW_ROUND, by_route.Add({ { "route", routes[ROUTE_OF(i)] } }).Increment())
LOOP(count_both, SLOW_ROUND, count_request(i))
/* Its search is linear, so each short round has to span all the samples. */
LOOP(observe, SLOW_ROUND,
     samples.Observe(static_cast<double>(i *(FAST_ROUND / SLOW_ROUND) % FAST_ROUND)))
} // namespace

const struct work module_works[] = {
	{ "prometheus_held", count_held, SLOW_ROUND, [] { return total(held_family); } },
	{ "prometheus_label", count_parity, SLOW_ROUND, [] { return total(by_parity); } },
	{ "prometheus_route", count_route, SLOW_ROUND, [] { return total(by_route); } },
	{ "prometheus_route_status", count_both, SLOW_ROUND, [] { return total(by_both); } },
	{ "prometheus_histogram", observe, SLOW_ROUND,
	  [] { return static_cast<int64_t>(samples.Collect().histogram.sample_count); } },
	{},
};
