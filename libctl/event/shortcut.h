/*
 * A shortcut is code of its own for one of the commonest bindings, which have one step, where there
 * is rseq. A site calls it directly, so it checks that the binding is its kind: that of a newer
 * plan may not be, and a child's is all zeros. Whatever it cannot finish is left to the general
 * code.
 */
#pragma once

#include <tally/site.h>

#include "libctl/event/binding.h"

/* Added to the index of the field. */
enum shortcut {
	SHORTCUT_NONE = 0,
	SHORTCUT_LITERAL = 1 << 8,

	/* These have their schema right after the step, and their hints right after that. */
	SHORTCUT_STRING_LABEL = 2 << 8,
	SHORTCUT_INTEGER_LABEL = 3 << 8,
	SHORTCUT_FINE_BUCKETS = 4 << 8,
	SHORTCUT_LISTED_BUCKETS = 5 << 8,
};

/* These are for a binding with just this step. This one fills in its range or its shortcut, if any.
 */
void shortcut_choose_for_filter(struct binding *binding, const struct step *step,
				const struct filter_bound *filter);

/* For a step without a filter. Returns how many bytes of hints it needs. */
size_t shortcut_choose_for_schema(struct binding *binding, const struct step *step,
				  const struct schema *schema);

tally_emit_function *shortcut_function(const struct binding *binding);
