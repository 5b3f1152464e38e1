/* Keeping the sites' bindings in step with the daemon's rules. */
#pragma once

#include <stdbool.h>
#include <tally/site.h>

#include "libctl/event/image.h"

static inline bool attach_is_current(const struct tally_module *module)
{
	uintptr_t epoch = LOAD(image.epoch);

	return epoch && LOAD(module->epoch) == epoch &&
	       LOAD(image.generation) == LOAD(tally_pages.generation);
}

/*
 * For an event whose module is not current: attaches, or waits for the thread that does, or notes
 * the event as missed. True if the site's binding can be run, which may be an earlier plan's.
 */
bool attach_for_event(struct tally_site *site, struct tally_module *module);
