/* Encodes what stands between a PMU's slashes, by the formats and events that it has in sysfs. */
#pragma once

#include "base/fault.h"
#include "kernel/pmu/sysfs.h"

/* config, config1 and config2 of struct perf_event_attr. */
#define PMU_CONFIG_WORDS 3

/*
 * 0, -ENXIO if the PMU does not have a name in @terms, or -EINVAL. @event is for the message.
 * A term is NAME=NUMBER, NAME for NAME=1, a raw code, or an event; a later one overrides.
 */
int terms_encode(const struct pmu_device *device, const char *terms, const char *event,
		 uint64_t config[PMU_CONFIG_WORDS], struct fault *fault);
