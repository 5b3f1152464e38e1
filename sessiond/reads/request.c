#include "sessiond/reads/request.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/message.h"
#include "sessiond/model/admission.h"
#include "sessiond/model/declaration.h"
#include "sessiond/model/process.h"
#include "sessiond/model/rotation.h"

/* A source's keys come together, so a round can have more. A batch is a few milliseconds' work. */
#define KEYS_PER_ROUND 32768
#define KEYS_PER_BATCH 8192

struct reply_keys {
	struct field_key *items;
	size_t count;
};

static Consumer__Reading *wire_baseline(struct arena *arena, const cells_t *cells)
{
	Consumer__Reading *wire = wire_new(arena, &consumer__reading__descriptor);

	if (!wire)
		return NULL;
	wire->slots = arena_new(arena, uint32_t, cells->count);
	wire->cpus = arena_new(arena, uint32_t, cells->count);
	wire->values = arena_new(arena, int64_t, cells->count);
	wire->wrapped = arena_new(arena, uint32_t, cells->count);
	wire->wraps = arena_new(arena, int64_t, cells->count);
	if (!wire->slots || !wire->cpus || !wire->values || !wire->wrapped || !wire->wraps)
		return NULL;
	array_for_each (cell, cells) {
		if (cell->sum.wraps) {
			wire->wrapped[wire->n_wrapped++] = wire->n_values;
			wire->wraps[wire->n_wraps++] = cell->sum.wraps;
		}
		wire->slots[wire->n_slots++] = cell->index;
		wire->cpus[wire->n_cpus++] = cell->cpu;
		wire->values[wire->n_values++] = cell->sum.value;
	}
	return wire;
}

static int add_slot_map(struct read_request *request, struct source *source,
			enum slot_map_state needed)
{
	const struct keys *keys = &source->channel->keys;
	struct slot_map *slot_map = &source->slot_map;

	if (source->type != SOURCE_SEGMENT || slot_map->state >= needed)
		return 0;

	Consumer__SlotMap *wire = wire_new(&request->arena, &consumer__slot_map__descriptor);

	if (!wire || !array_append(&request->slot_maps, wire))
		return -ENOMEM;
	wire->source = source->id;
	wire->first_field_slot = keys_first_field_slot(keys);
	wire->n_columns = slot_map->columns.count;
	wire->columns = slot_map->columns.items;
	if (needed < SLOT_MAP_HAS_BASELINE)
		return 0;
	wire->bits = group_of(source)->bits;
	wire->baseline = wire_baseline(&request->arena, &source->baseline);
	return wire->baseline ? 0 : -ENOMEM;
}

static int ask_for_whole(struct read_request *request, struct source *source)
{
	if (!array_append(&request->whole, source->id))
		return -ENOMEM;
	return add_slot_map(request, source, SLOT_MAP_HAS_COLUMNS);
}

/* The consumer knows nothing of what a group carries, so cannot tell whether that has it wrap. */
static bool may_wrap_with_carried(struct source *source)
{
	const struct keys *keys = &source->channel->keys;

	array_for_each (cell, &source->carried)
		if (!cell_is_detail(cell->cpu) &&
		    (group_of(source)->bits == 32 || cell->sum.wraps || cell->sum.value < 0 ||
		     key_kind(keys->all.items[cell->index])->can_fall))
			return true;
	return false;
}

static bool source_can_be_summed(struct source *source)
{
	return source->type == SOURCE_SEGMENT && !source->ended && group_of(source)->bits &&
	       !may_wrap_with_carried(source);
}

static bool begin_sum(struct read_request *request, const struct channel *channel)
{
	struct sum_order order = { channel->id, request->summed.count, CONSUMER__SUM__INIT };

	order.wire.fixed_slot_count = SEGMENT_FIRST_FIXED_SLOT + channel->keys.fixed.count;
	order.wire.column_count = column_count(&channel->keys);
	return array_append(&request->sums, order);
}

/* Asks only for its share of the channel's totals. One channel's sources come together. */
static int ask_for_summed(struct read_request *request, struct source *source)
{
	size_t count = request->sums.count;
	bool has_begun = count && request->sums.items[count - 1].channel_id == source->channel->id;

	if ((!has_begun && !begin_sum(request, source->channel)) ||
	    !array_append(&request->summed, source->id))
		return -ENOMEM;
	request->sums.items[request->sums.count - 1].wire.n_sources++;
	return add_slot_map(request, source, SLOT_MAP_HAS_BASELINE);
}

bool read_order_covers(const struct read_order *order, const struct channel *channel)
{
	return order->purpose != READ_TO_RETIRE &&
	       (!order->channel_id || order->channel_id == channel->id);
}

/* The shared group shows those of all the groups. */
static bool has_levels(const struct channel *channel)
{
	array_for_each (metric, &channel->keys.table.metrics)
		if (metric_kinds[(*metric)->metric.kind].detail)
			return true;
	return false;
}

static bool needs(const struct read_order *order, struct source *source)
{
	const struct channel *channel = source->channel;

	if (source->ended)
		return true;
	if (!read_order_covers(order, channel))
		return false;
	return !order->group_id || order->group_id == source->id ||
	       (source->type == SOURCE_SEGMENT && order->group_id == group_of(source)->host_id) ||
	       (order->group_id == channel->own_group_id &&
		(source->type != SOURCE_SEGMENT || has_levels(channel)));
}

/* A reset needs every cell, for the new baselines. */
static bool wants_sums(const struct read_order *order)
{
	return !order->reset && (order->totals || order->purpose == READ_TO_CHECK);
}

static int ask_for_source(struct read_request *request, const struct read_order *order,
			  struct source *source, bool is_summed)
{
	struct wanted wanted = { source->id, source->ended, source_is_open(source) };

	/* These two cannot come back for a dead record that has counted again. */
	slot_map_review(&source->slot_map, source->ended || order->reset);
	source->is_summed = is_summed;
	if (is_summed)
		return ask_for_summed(request, source);
	if (!array_append(&request->wanted, wanted))
		return -ENOMEM;
	return wanted.is_asked ? ask_for_whole(request, source) : 0;
}

/* Ended groups come first, so a death costs the same however many live. */
static bool ends_the_ended(const struct source *source)
{
	return !source->ended && source->type == SOURCE_SEGMENT;
}

/* A reset drains the extremes of all that it reads, so it leaves other channels alone. */
static bool concerns(const struct read_order *order, const struct channel *channel)
{
	const struct source *source;

	if (order->reset || read_order_covers(order, channel))
		return read_order_covers(order, channel);
	cds_list_for_each_entry (source, &channel->sources, link)
		if (source->ended || ends_the_ended(source))
			return source->ended;
	return false;
}

static int ask_for_channel(struct read_request *request, const struct read_order *order,
			   struct channel *channel)
{
	struct channel_order asked = { channel->id, .is_whole = true };
	struct source *source;

	if (declarations_review(channel))
		return -ENOMEM;

	bool needs_whole = admission_needs_whole(channel, monotonic_ms_now());

	/* Like a retirement, making room is never refused for its size. */
	if (needs_whole && (wants_sums(order) || order->group_id))
		request->wire.cell_limit = 0;
	cds_list_for_each_entry (source, &channel->sources, link) {
		bool is_needed = needs_whole || needs(order, source);
		bool is_summed = !needs_whole && wants_sums(order) && source_can_be_summed(source);

		asked.is_whole &= is_needed && !is_summed;
		if (is_needed && ask_for_source(request, order, source, is_summed))
			return -ENOMEM;
		if (!is_needed && !read_order_covers(order, channel) && ends_the_ended(source))
			break;
	}
	if (needs_whole || read_order_covers(order, channel))
		asked.key_count = channel->keys.all.count;
	return array_append(&request->channels, asked) ? 0 : -ENOMEM;
}

/* By these the consumer tells whether a writer that was last seen in a closed area still lives. */
static int add_live_tokens(struct read_request *request, const struct registry *registry)
{
	const struct process *process;
	bool is_needed = false;
	size_t count = 1;

	array_for_each (id, &request->whole)
		is_needed |= registry_find_source(registry, *id)->rotation.has_closed_area;
	array_for_each (id, &request->summed)
		is_needed |= registry_find_source(registry, *id)->rotation.has_closed_area;
	if (!is_needed)
		return 0;
	cds_list_for_each_entry (process, &registry->processes, link)
		count++;
	request->wire.live_tokens = arena_new(&request->arena, uint64_t, count);
	if (!request->wire.live_tokens)
		return -ENOMEM;
	request->wire.n_live_tokens = count;
	count = 0;
	cds_list_for_each_entry (process, &registry->processes, link)
		request->wire.live_tokens[count++] = process->token;
	return 0;
}

int read_request_fill(struct read_request *request, const struct read_order *order,
		      const struct session *session, bool is_first)
{
	struct channel *channel;

	request->wire.drains_extremes = order->reset;
	cds_list_for_each_entry (channel, &session->channels, link) {
		if (!concerns(order, channel))
			continue;
		if (is_first && (wants_sums(order) || channel->keys.limit > KEYS_PER_ROUND))
			request->wire.key_budget = KEYS_PER_ROUND;
		if (ask_for_channel(request, order, channel))
			return -ENOMEM;
	}
	return add_live_tokens(request, session->registry);
}

const struct channel_order *read_request_find_channel(const struct read_request *request,
						      const struct channel *channel)
{
	array_for_each (asked, &request->channels)
		if (asked->channel_id == channel->id)
			return asked;
	return NULL;
}

Consumer__Read *read_request_wire(struct read_request *request)
{
	Consumer__Read *wire = &request->wire;

	wire->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&consumer__read__descriptor);
	wire->key_batch_size = KEYS_PER_BATCH;
	wire->n_sources = request->whole.count;
	wire->sources = request->whole.items;
	wire->n_slot_maps = request->slot_maps.count;
	wire->slot_maps = request->slot_maps.items;
	wire->sums = arena_new(&request->arena, Consumer__Sum *, request->sums.count);
	if (!wire->sums)
		return NULL;
	array_for_each (order, &request->sums) {
		order->wire.sources = request->summed.items + order->first;
		wire->sums[wire->n_sums++] = &order->wire;
	}
	return wire;
}

void read_request_confirm(const struct read_request *request, const struct registry *registry)
{
	array_for_each (slot_map, &request->slot_maps) {
		struct source *source = registry_find_source(registry, (*slot_map)->source);

		if (source)
			source->slot_map.state = (*slot_map)->baseline ? SLOT_MAP_HAS_BASELINE
								       : SLOT_MAP_HAS_COLUMNS;
	}
}

void read_request_destroy(struct read_request *request)
{
	free(request->channels.items);
	free(request->wanted.items);
	free(request->whole.items);
	free(request->summed.items);
	free(request->sums.items);
	free(request->slot_maps.items);
	arena_release(&request->arena);
	*request = (struct read_request){ 0 };
}

static int decode_keys(const Consumer__Reply *wire, struct arena *arena, struct reply_keys *out)
{
	struct field_key *keys = arena_new(arena, struct field_key, wire->n_keys);

	if (!keys)
		return -ENOMEM;
	for (size_t i = 0; i < wire->n_keys; i++) {
		const Consumer__FieldKey *key = wire->keys[i];

		if (key->kind >= RECORD_KIND_COUNT || key->text.len > LIMIT_KEY_LENGTH ||
		    key->name_length > key->text.len)
			return -EPROTO;
		keys[i] = (struct field_key){
			.kind = key->kind,
			.text = arena_copy(arena, key->text.data, key->text.len),
			.name_length = key->name_length,
			.bucket = { PART_BUCKET, key->has_real_bounds, key->lowest, key->highest,
				    key->above, key->up_to },
			.is_overflow = key->is_overflow,
			.schema = key->schema,
			.labels = key->labels.data,
			.labels_size = key->labels.len,
		};
		if (!keys[i].text)
			return -ENOMEM;
	}
	*out = (struct reply_keys){ keys, wire->n_keys };
	return 0;
}

static int decode_cells(const Consumer__Reading *wire, cells_t *cells)
{
	if (wire->n_slots != wire->n_values || wire->n_cpus != wire->n_values ||
	    wire->n_wrapped != wire->n_wraps)
		return -EPROTO;
	if (!array_reserve(cells, wire->n_values))
		return -ENOMEM;
	for (size_t i = 0; i < wire->n_values; i++)
		cells->items[cells->count++] = (struct cell){ wire->slots[i],
							      wire->cpus[i],
							      { .value = wire->values[i] } };
	for (size_t i = 0; i < wire->n_wrapped; i++) {
		if (wire->wrapped[i] >= cells->count)
			return -EPROTO;
		cells->items[wire->wrapped[i]].sum.wraps = wire->wraps[i];
	}
	return 0;
}

static bool is_yet_to_be_carried(const struct cell *cell, const void *source)
{
	return !rotation_has_carried(source, cell->index);
}

/* Until the consumer has wiped an area that is carried, it goes on reading it. */
static int link_keys(const Consumer__Reading *wire, struct reading *reading, struct reply_keys keys)
{
	struct rotation *rotation = &reading->source->rotation;

	if (wire->n_key_slots != wire->n_key_numbers)
		return -EPROTO;
	rotation->can_rotate = wire->can_rotate;
	rotation->epoch = wire->epoch;
	rotation->is_short = wire->is_short;
	rotation->has_closed_area = wire->has_closed_area;
	rotation->closed_is_quiet = wire->closed_is_quiet;
	if (rotation->has_closed_area)
		cells_keep(&reading->cells, is_yet_to_be_carried, reading->source);
	for (size_t i = 0; i < wire->n_key_numbers; i++) {
		if (wire->key_numbers[i] >= keys.count)
			return -EPROTO;
		if (rotation_has_carried(reading->source, wire->key_slots[i]))
			continue;
		wire->key_slots[reading->key_count] = wire->key_slots[i];
		wire->key_numbers[reading->key_count++] = wire->key_numbers[i];
	}
	reading->key_slots = wire->key_slots;
	reading->key_numbers = wire->key_numbers;
	reading->keys = keys.items;
	return 0;
}

static int decode_reading(struct held_fds *held, const Consumer__Reading *wire,
			  struct reading *reading, struct reply_keys keys, struct refusal *refusal)
{
	struct source *source = reading->source;

	if (wire->error) {
		/* It may have been out of descriptors when it was first offered this one. */
		held_fds_offer_again(held, source);
		return refuse(refusal, REFUSAL_SYSTEM,
			      "the consumer cannot read a group of channel '%s': %s",
			      source->channel->name, strerror((int)wire->error));
	}
	reading->corrupt = wire->corrupt;
	reading->misses_a_cpu = wire->misses_a_cpu;
	reading->may_miss_threads = wire->may_miss_threads;
	reading->user_only = wire->user_only;

	int err = decode_cells(wire, &reading->cells);

	return err ? err : link_keys(wire, reading, keys);
}

static int learn_keys(const struct registry *registry, const Consumer__Reading *wire,
		      struct reply_keys keys, struct read_request *next)
{
	struct source *source = registry_find_source(registry, wire->source);
	struct reading reading = { .source = source };

	/* The last round meets any error again. */
	if (!source || source->type != SOURCE_SEGMENT || wire->error)
		return 0;
	if (wire->lacks_slot_map)
		source->slot_map.state = SLOT_MAP_STALE;

	int err = link_keys(wire, &reading, keys);

	if (!err)
		err = admission_learn_keys(&reading);
	if (err || !next->whole.count)
		return err;
	return add_slot_map(next, source,
			    source_can_be_summed(source) ? SLOT_MAP_HAS_BASELINE
							 : SLOT_MAP_HAS_COLUMNS);
}

/* Leaves @part the records of @wire whose keys are among the @count from @first on. */
static bool select_keys(const Consumer__Reading *wire, uint32_t first, size_t count,
			struct arena *arena, Consumer__Reading *part)
{
	size_t most = 0;

	for (size_t i = 0; i < wire->n_key_numbers; i++)
		most += wire->key_numbers[i] - first < count;
	*part = *wire;
	part->key_slots = arena_new(arena, uint32_t, most);
	part->key_numbers = arena_new(arena, uint32_t, most);
	part->n_key_slots = part->n_key_numbers = 0;
	if (!part->key_slots || !part->key_numbers)
		return false;
	for (size_t i = 0; part->n_key_slots < most && i < wire->n_key_slots; i++) {
		if (wire->key_numbers[i] - first >= count)
			continue;
		part->key_slots[part->n_key_slots++] = wire->key_slots[i];
		part->key_numbers[part->n_key_numbers++] = wire->key_numbers[i] - first;
	}
	return true;
}

int read_request_learn_batch(const struct registry *registry, Consumer__Reply *reply, size_t number)
{
	AUTO_ARENA arena = { 0 };
	ProtobufCBinaryData bytes = reply->key_batches[number];
	const Consumer__Reply *batch =
		wire_unpack(&arena, &consumer__reply__descriptor, bytes.data, bytes.len);
	struct reply_keys keys;
	int err = batch ? decode_keys(batch, &arena, &keys) : -EPROTO;

	for (size_t i = 0; !err && i < reply->n_readings; i++) {
		Consumer__Reading *wire = reply->readings[i];
		Consumer__Reading part;

		err = select_keys(wire, number * KEYS_PER_BATCH, keys.count, &arena, &part)
			      ? learn_keys(registry, &part, keys, &(struct read_request){ 0 })
			      : -ENOMEM;
		if (number + 1 == reply->n_key_batches)
			wire->n_key_slots = wire->n_key_numbers = 0;
	}
	return err;
}

int read_request_next_round(struct read_request *next, const struct registry *registry,
			    const Consumer__Reply *reply)
{
	AUTO_ARENA arena = { 0 };
	struct reply_keys keys;
	int err = decode_keys(reply, &arena, &keys);

	for (size_t i = 0; !err && i < reply->n_postponed; i++) {
		struct source *source = registry_find_source(registry, reply->postponed[i]);

		if (source && source->type == SOURCE_SEGMENT)
			err = ask_for_whole(next, source);
	}
	for (size_t i = 0; !err && i < reply->n_readings; i++)
		err = learn_keys(registry, reply->readings[i], keys, next);
	next->wire.key_budget = KEYS_PER_ROUND;
	next->wire.only_keys = true;
	return err;
}

/* The consumer sends those that it could not sum after the others, as if they were asked for. */
static int want_unsummed(struct read_request *request, const Consumer__Reply *reply)
{
	for (size_t i = request->whole.count; i < reply->n_readings; i++) {
		struct wanted wanted = { .source_id = reply->readings[i]->source,
					 .is_asked = true };

		if (!array_append(&request->wanted, wanted))
			return -ENOMEM;
	}
	return 0;
}

int read_request_decode(struct read_request *request, const Consumer__Reply *reply,
			struct held_fds *held, readings_t *readings, struct refusal *refusal)
{
	size_t next = 0;
	struct reply_keys keys;
	int first_err = decode_keys(reply, &request->arena, &keys);

	if (first_err)
		return first_err;
	if (want_unsummed(request, reply) || !array_reserve(readings, request->wanted.count))
		return -ENOMEM;
	array_for_each (wanted, &request->wanted) {
		struct source *source = registry_find_source(held->registry, wanted->source_id);
		size_t position = next;

		next += wanted->is_asked;
		if (next > reply->n_readings)
			return -EPROTO;
		if (!source)
			continue;

		struct reading *reading = &readings->items[readings->count++];
		int err = 0;

		source->is_summed = false;
		*reading = (struct reading){ .source = source, .is_last = wanted->is_last };
		if (wanted->is_asked && reply->readings[position]->lacks_slot_map)
			source->slot_map.state = SLOT_MAP_STALE;
		if (wanted->is_asked && source_is_open(source))
			err = decode_reading(held, reply->readings[position], reading, keys,
					     refusal);
		else
			reading->is_unopened = true;
		first_err = first_err ? first_err : err;
	}
	return first_err;
}

bool read_request_has_woken(const struct read_request *request, const Consumer__Reply *reply,
			    const struct channel *channel)
{
	for (size_t i = 0; i < request->sums.count && i < reply->n_sums; i++) {
		const struct sum_order *order = &request->sums.items[i];
		const Consumer__Reading *sum = reply->sums[i];
		uint32_t first = order->wire.fixed_slot_count;

		for (size_t j = 0; order->channel_id == channel->id && j < sum->n_slots &&
				   j < sum->n_cpus && sum->slots[j] < first + COLUMN_IGNORED;
		     j++)
			if (sum->slots[j] >= first && !cell_is_detail(sum->cpus[j]))
				return true;
	}
	return false;
}

static int add_carried(const struct read_request *request, const struct sum_order *order,
		       struct sample *sample)
{
	const struct registry *registry = sample->channel->session->registry;

	for (size_t i = 0; i < order->wire.n_sources; i++) {
		struct source *source =
			registry_find_source(registry, request->summed.items[order->first + i]);

		if (source && source->is_summed &&
		    cells_append_all(&sample->summed, &source->carried))
			return -ENOMEM;
	}
	return 0;
}

int read_request_add_sum(const struct read_request *request, const Consumer__Reply *reply,
			 struct sample *sample)
{
	for (size_t i = 0; i < request->sums.count; i++) {
		const struct sum_order *order = &request->sums.items[i];
		AUTO_CELLS cells = { 0 };

		if (order->channel_id != sample->channel->id)
			continue;
		if (i >= reply->n_sums)
			return -EPROTO;

		int err = reply->sums[i]->error ? -(int)reply->sums[i]->error
						: decode_cells(reply->sums[i], &cells);
		struct sum_reading sum = { order->wire.fixed_slot_count, cells };

		return err ?: sample_add_sum(sample, &sum) ?: add_carried(request, order, sample);
	}
	return 0;
}
