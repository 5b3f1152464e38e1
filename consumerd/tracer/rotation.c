#include "consumerd/tracer/rotation.h"

#include <errno.h>
#include <string.h>

#include "proto/known-series.h"

static int await_quiet(struct control *control)
{
	int err = control->quiet_epoch < control->epoch ? outwait_programs() : 0;

	if (!err)
		control->quiet_epoch = control->epoch;
	return err;
}

struct keeping {
	const struct tracer *tracer;
	uint64_t epoch;
};

/* A consumer that has had no filter yet goes by what its predecessor found. */
static int keep_if_known(struct node *series, void *context)
{
	const struct keeping *keeping = context;
	const struct pool *pool = &keeping->tracer->store.pool;
	ProtobufCBinaryData filter = keeping->tracer->known_series;
	const Tracer__Schema *schema =
		schemas_find(&keeping->tracer->schemas, pool_schema_id(pool, series));
	uint8_t identity[WIDE_IDENTITY_SIZE];
	Consumer__FieldKey *key = NULL;
	bool is_known = series->rank >= RANK_KNOWN;

	if (!schema || !pool_identity(series, identity))
		return 0;
	if (filter.len) {
		int err = schema_spell(schema, identity, 0, &key);

		if (err)
			return err == -ENAMETOOLONG ? 0 : err;
		is_known = known_series_has(
			filter.data, filter.len,
			known_series_digest((const char *)key->text.data, key->text.len));
		free(key);
	}
	if (is_known)
		pool_keep_series(pool, series, keeping->epoch);
	return 0;
}

/*
 * A program cannot spell a key, and so cannot ask the filter. Instead the series that pass it are
 * handed from area to area, whether or not they count, with a rank that keeps them room.
 */
static int keep_known_series(const struct tracer *tracer, uint64_t from, uint64_t to)
{
	return pool_visit_series(&tracer->store.pool, from, keep_if_known,
				 &(struct keeping){ tracer, to });
}

static int take_filter(struct tracer *tracer, ProtobufCBinaryData filter)
{
	uint64_t epoch = tracer->store.pool.control->epoch;
	uint8_t *copy = malloc(filter.len);

	if (!copy)
		return -ENOMEM;
	free(tracer->known_series.data);
	tracer->known_series =
		(ProtobufCBinaryData){ filter.len, memcpy(copy, filter.data, filter.len) };
	return keep_known_series(tracer, epoch, epoch);
}

/* The channel may have gained series of the closed area since that was closed. */
static int leave_epochs_before(struct tracer *tracer, uint64_t first_epoch)
{
	struct control *control = tracer->store.pool.control;

	if (first_epoch <= control->first_epoch || first_epoch != control->epoch)
		return 0;

	int err = await_quiet(control);

	if (!err)
		err = records_find_new(&tracer->records, &tracer->store, &tracer->schemas);
	if (!err)
		err = keep_known_series(tracer, control->first_epoch, control->epoch);
	if (!err)
		records_leave_closed_area(&tracer->records, &tracer->store);
	return err;
}

static void finish_wiping(const struct pool *pool)
{
	struct control *control = pool->control;

	if (control->wiped_epoch == control->first_epoch)
		return;
	pool_wipe(pool, control->wiped_epoch);
	__atomic_store_n(&control->wiped_epoch, control->first_epoch, __ATOMIC_SEQ_CST);
}

static int open_epoch(const struct tracer *tracer, uint64_t epoch)
{
	struct control *control = tracer->store.pool.control;

	if (!control->can_rotate || epoch != control->epoch + 1 ||
	    control->wiped_epoch != control->epoch)
		return 0;

	int err = keep_known_series(tracer, control->epoch, epoch);

	if (!err)
		__atomic_store_n(&control->epoch, epoch, __ATOMIC_SEQ_CST);
	return err;
}

static int forget_slots(struct tracer *tracer, const uint32_t *slots, size_t count)
{
	int err = count ? records_find_new(&tracer->records, &tracer->store, &tracer->schemas) : 0;

	for (size_t i = 0; !err && i < count; i++)
		records_forget_details(&tracer->records, &tracer->store, slots[i]);
	return err;
}

int rotation_reclaim(struct tracer *tracer, const Consumer__Reclamation *reclamation)
{
	int err =
		forget_slots(tracer, reclamation->forgotten_slots, reclamation->n_forgotten_slots);

	if (!err && reclamation->known_series.len)
		err = take_filter(tracer, reclamation->known_series);
	if (!err)
		err = leave_epochs_before(tracer, reclamation->first_epoch);
	finish_wiping(&tracer->store.pool);
	return err ?: open_epoch(tracer, reclamation->epoch);
}

int rotation_report(struct tracer *tracer, Consumer__Reading *reading)
{
	const Consumer__SlotMap *slot_map = tracer->source.slot_map;
	const struct pool *pool = &tracer->store.pool;
	struct control *control = pool->control;
	int err = slot_map ? leave_epochs_before(tracer, slot_map->first_epoch) : 0;

	finish_wiping(pool);
	reading->can_rotate = control->can_rotate;
	reading->epoch = control->epoch;
	reading->is_short = control->can_rotate && pool_is_short(pool, control->epoch);
	reading->has_closed_area = control->first_epoch < control->epoch;
	reading->closed_is_quiet =
		reading->has_closed_area && !tracer->may_lack_schemas && await_quiet(control) == 0;
	return err;
}
