#include "consumerd/bpf/records.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/scoped.h"
#include "consumerd/source/reading.h"
#include "proto/segment.h"

#define BATCH 512

/* With neither, its number was lost in a race, or it is yet to be found. */
struct record {
	Consumer__FieldKey *key;
	bool is_too_long; /* by its digits and escapes, which a program does not count */
};

struct walk {
	struct records *records;
	const struct store *store;
	struct schemas *schemas;
	bool has_unknown_schemas; /* of a plan that a killed consumer did not live to report */
};

void records_release(struct records *records)
{
	for (size_t i = 0; i < records->count; i++)
		free(records->items[i].key);
	free(records->items);
}

static int learn(struct walk *walk, const uint8_t *identity, uint64_t number)
{
	struct records *records = walk->records;
	uint64_t id;

	if (number >= walk->store->record_limit)
		return -EBADMSG;
	while (records->count <= number)
		if (!array_append(records, (struct record){ 0 }))
			return -ENOMEM;

	struct record *record = &records->items[number];

	if (record->key || record->is_too_long)
		return 0;
	memcpy(&id, identity, sizeof(id));

	const Tracer__Schema *schema = schemas_claim(walk->schemas, id);
	int err = schema ? schema_spell(schema, identity, &record->key) : 0;

	walk->has_unknown_schemas |= !schema;
	record->is_too_long = err == -ENAMETOOLONG;
	return record->is_too_long ? 0 : err;
}

static int walk_map(struct walk *walk, enum store_map map, size_t identity_size)
{
	AUTO_FREE uint8_t *identities = calloc(BATCH, WIDE_IDENTITY_SIZE);
	uint64_t numbers[BATCH] = { 0 };
	uint32_t position = 0;
	int status = identities ? 0 : -ENOMEM;

	while (!status) {
		uint32_t count = BATCH;

		status = bpf_map_lookup_batch(walk->store->maps[map], &position, &position,
					      identities, numbers, &count, NULL);
		for (uint32_t i = 0; (!status || status == -ENOENT) && i < count; i++) {
			int err = learn(walk, identities + i * identity_size, numbers[i]);

			if (err)
				return err;
		}
	}
	return status == -ENOENT ? 0 : status;
}

/* Another CPU can count under a record before the program that added it has settled it. */
int records_find_new(struct records *records, const struct store *store, struct schemas *schemas)
{
	struct walk walk = { .records = records, .store = store, .schemas = schemas };
	const struct header *header = store->header;
	uint64_t settled = __atomic_load_n(&header->settled, __ATOMIC_ACQUIRE);
	uint64_t reserved = __atomic_load_n(&header->reserved, __ATOMIC_ACQUIRE);

	if (reserved == records->settled)
		return 0;

	int err = walk_map(&walk, MAP_NARROW, NARROW_IDENTITY_SIZE);

	if (!err)
		err = walk_map(&walk, MAP_WIDE, WIDE_IDENTITY_SIZE);
	if (!err && !walk.has_unknown_schemas)
		records->settled = settled;
	return err;
}

static struct wide load_cell(const struct store *store, uint32_t cell, uint32_t cpu)
{
	const struct wide *place = store_cell(store, cell, cpu);

	return (struct wide){ __atomic_load_n(&place->value, __ATOMIC_RELAXED),
			      __atomic_load_n(&place->wraps, __ATOMIC_RELAXED) };
}

static int read_cell(const struct store *store, uint32_t cell, uint32_t slot,
		     Consumer__Reading *reading)
{
	for (uint32_t cpu = 0; cpu < store->cpu_count; cpu++)
		if (reading_add_cell(reading, slot, cpu, load_cell(store, cell, cpu)))
			return -ENOMEM;
	return 0;
}

static int read_too_long(const struct records *records, const struct store *store,
			 Consumer__Reading *reading)
{
	AUTO_FREE struct wide *sums = calloc(store->cpu_count, sizeof(*sums));
	int err = sums ? 0 : -ENOMEM;

	for (uint32_t i = 0; !err && i < records->count; i++)
		for (uint32_t cpu = 0; records->items[i].is_too_long && cpu < store->cpu_count;
		     cpu++)
			sums[cpu] = wide_add(
				sums[cpu], load_cell(store, store->first_record_cell + 2 * i, cpu));
	for (uint32_t cpu = 0; !err && cpu < store->cpu_count; cpu++)
		err = reading_add_cell(
			reading, DROP_KEY_TOO_LONG, cpu,
			wide_add(sums[cpu], load_cell(store, DROP_KEY_TOO_LONG, cpu)));
	return err;
}

static int read_record(const Consumer__FieldKey *known, uint32_t number, const struct store *store,
		       Consumer__Reading *reading)
{
	if (!repeated_reserve(reading->keys, reading->n_keys, 1))
		return -ENOMEM;

	Consumer__FieldKey *key = field_key_copy(known);
	int err = 0;

	if (!key)
		return -ENOMEM;
	key->slot = SEGMENT_FIRST_FIXED_SLOT + store->max_key_count + 2 * number;
	reading->keys[reading->n_keys++] = key;
	for (uint32_t i = 0; !err && i < record_slot_count(key->kind); i++)
		err = read_cell(store, store->first_record_cell + 2 * number + i, key->slot + i,
				reading);
	return err;
}

int records_read(struct records *records, const struct store *store, struct schemas *schemas,
		 Consumer__Reading *reading)
{
	uint32_t fixed_count = MIN(MAX(store->header->fixed_cell_count, DROP_REASON_COUNT),
				   store->first_record_cell);
	int err = records_find_new(records, store, schemas);

	for (uint32_t cell = 0; !err && cell < fixed_count; cell++)
		err = cell == DROP_KEY_TOO_LONG ? read_too_long(records, store, reading)
						: read_cell(store, cell, cell, reading);
	for (uint32_t i = 0; !err && i < records->count; i++)
		if (records->items[i].key)
			err = read_record(records->items[i].key, i, store, reading);
	return err;
}
