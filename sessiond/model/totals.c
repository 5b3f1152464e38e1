#include "sessiond/model/totals.h"

#include "base/scoped.h"
#include "sessiond/model/registry.h"

/* Unlike value_add(), this does not depend on the order: a sum may leave the range and return. */
static void add(struct value *total, int64_t *wraps, struct wide amount)
{
	struct wide sum = wide_add((struct wide){ total->number, *wraps }, amount);

	total->number = sum.value;
	*wraps = sum.wraps;
}

static void add_group(struct value *totals, int64_t *wraps, const struct group_sample *group)
{
	array_for_each (cell, &group->values) {
		struct value value = cell_narrow(cell, group->bits);

		add(&totals[cell->index], &wraps[cell->index], (struct wide){ value.number, 0 });
		totals[cell->index].overflow |= value.overflow;
	}
}

struct value *totals_of_sample(const struct sample *sample)
{
	const struct keys *keys = &sample->channel->keys;
	AUTO_FREE struct value *totals = calloc(keys->all.count + 1, sizeof(*totals));
	AUTO_FREE int64_t *wraps = calloc(keys->all.count + 1, sizeof(*wraps));

	if (!totals || !wraps)
		return NULL;
	for (size_t i = 0; i < keys->all.count; i++)
		totals[i] = value_narrow(keys->all.items[i]->shared, DAEMON_WORD_SIZE);
	array_for_each (group, &sample->groups)
		add_group(totals, wraps, group);
	array_for_each (cell, &sample->summed)
		add(&totals[cell->index], &wraps[cell->index], cell->sum);
	for (size_t i = 0; i < keys->all.count; i++)
		totals[i].overflow |= wraps[i] != 0;
	return TAKE(totals);
}
