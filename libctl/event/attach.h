/*
 * A process attaches to get the daemon's current rules, whenever the generation shows that they
 * have changed. These say whether it has to, and do it for an event that is waiting.
 */
#pragma once

#include <stdbool.h>
#include <tally/site.h>

#include "libctl/event/binding.h"
#include "libctl/event/host.h"
#include "libctl/event/image.h"

static inline bool attach_is_current(const struct tally_module *module)
{
	uintptr_t epoch = LOAD(image.epoch);

	return epoch && LOAD(module->epoch) == epoch &&
	       LOAD(image.generation) == LOAD(tally_pages.generation);
}

/* Whether its sites have bindings that can be run, if only those of an earlier plan. */
static inline bool attach_has_plan(const struct tally_module *module)
{
	uintptr_t first_epoch = LOAD(image.first_epoch);

	return first_epoch && LOAD(module->epoch) >= first_epoch;
}

/* Whether there is no daemon, and it is not the time to look for one. */
static inline bool attach_is_pointless(void)
{
	if (UNLIKELY(!LOAD(image.no_daemon)))
		return false;
	if (UNLIKELY(image_is_frozen()))
		return true;
	return LIKELY(LOAD(image.failed_generation) == LOAD(tally_pages.generation)) &&
	       LIKELY(host_time(NULL) == LOAD(image.failed_second));
}

/*
 * For an event whose module is not current: attaches, or waits for the thread that does, or notes
 * the event as missed. Then as attach_has_plan().
 */
bool attach_for_event(const struct tally_site *site, struct tally_module *module);

/* The same for what is kept if it cannot be counted, and so is never missed. */
void attach_for_module(struct tally_module *module);

/* Whether an attach may be tried: the process is not frozen, and not waiting after a failure. */
bool attach_is_due(void);

/* Tells the daemon that the open area of a group is short of room, unless it has been told. */
void attach_for_room(uint64_t group_id, struct segment_control *control, uint32_t epoch);

/* For the mappings that want theirs. False if it did not attach. Needs the attach lock. */
bool attach_for_descriptors(void);

/* Has the daemon measure a group against its user's limit. It waits for no answer. */
void attach_report_growth(uint64_t group_id);

/* Likewise, that some events may have had an outdated value of the @contexts, which are bits. */
void attach_report_stale(uint32_t contexts);
