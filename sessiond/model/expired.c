#include "sessiond/model/expired.h"

#include <string.h>

#include "base/scoped.h"

void expired_add(struct expired *expired, enum series_part part, const struct cell *cell,
		 unsigned int bits)
{
	if (part == PART_BUCKET)
		return;
	if (cell->cpu == CELL_REMAINDER)
		expired->remainder += (double)cell_number(cell->sum);
	else if (!cell_is_detail(cell->cpu))
		value_add(part == PART_COUNT ? &expired->samples : &expired->value,
			  cell_narrow(cell, bits));
}

static void convert(struct expired *expired, const struct unit *from, const struct metric *metric)
{
	const struct unit *to = from ? unit_find(metric->unit) : NULL;

	if (!to || strcmp(from->base, to->base) != 0)
		return;

	long double total =
		unit_convert((long double)expired->value.number + expired->remainder, from, to);
	bool fits = total > -0x1p63L && total < 0x1p63L;

	expired->value.number = fits ? (int64_t)total : 0;
	expired->remainder = (double)(total - expired->value.number);
}

void expired_convert(struct channel_metric *metric)
{
	convert(&metric->expired, TAKE(metric->expired_unit), &metric->metric);
}

void expired_merge(struct channel_metric *metric, struct expired more, const struct unit *unit)
{
	convert(&more, unit, &metric->metric);
	value_add(&metric->expired.value, more.value);
	value_add(&metric->expired.samples, more.samples);
	metric->expired.remainder += more.remainder;
}
