#include "proto/segment.h"

/* Part of the format, so not the machine's page size. */
#define AREA_ALIGN 4096

/*
 * For the records of writers that lose a race or die before they link, and for keys that the
 * channel turns out to have no room for: an application cannot tell those from the ones that it
 * has.
 */
#define RECORD_SLACK 1024

_Static_assert(DROP_REASON_COUNT <= SEGMENT_FIRST_FIXED_SLOT, "each reason has a slot");

static uint64_t round_up(uint64_t number, uint64_t unit)
{
	return (number + unit - 1) / unit * unit;
}

bool segment_layout_init(struct segment_layout *layout, uint32_t cpu_count, uint32_t max_key_count)
{
	if (!cpu_count || cpu_count > LIMIT_CPUS || !max_key_count || max_key_count > LIMIT_KEYS)
		return false;

	uint32_t field_keys = max_key_count < LIMIT_FIELD_KEYS ? max_key_count : LIMIT_FIELD_KEYS;

	layout->cpu_count = cpu_count;
	layout->record_limit = field_keys + field_keys / 8 + RECORD_SLACK;
	layout->first_field_slot = SEGMENT_FIRST_FIXED_SLOT + max_key_count;
	layout->slot_count =
		round_up(layout->first_field_slot + 2 * layout->record_limit, SEGMENT_ROW_SLOTS);
	layout->plane_size =
		round_up(segment_slot_offset(cpu_count, layout->slot_count), AREA_ALIGN);
	/* The first few records share the header's page. One more, since link 0 is no record. */
	layout->records_offset = sizeof(struct segment_header);
	layout->plane_offset = round_up(layout->records_offset +
						(layout->record_limit + 1ULL) * SEGMENT_RECORD_MAX,
					AREA_ALIGN);
	layout->records_size = layout->plane_offset - layout->records_offset;
	layout->size = layout->plane_offset + PLANE_COUNT * layout->plane_size;
	return true;
}
