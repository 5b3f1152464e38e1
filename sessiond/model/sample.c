#include "sessiond/model/sample.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/scoped.h"
#include "sessiond/model/counter.h"
#include "sessiond/model/group.h"
#include "sessiond/model/registry.h"

/* Where the cells of one reading go. */
struct sink {
	struct channel *channel;
	cells_t *values; /* NULL if they are not wanted, and their keys neither */
	uint64_t *drops;
};

/* The keys that a record's two slots feed. All are NULL if the map has no room for it. */
struct record_keys {
	struct key *events;
	struct key *also_events;
	struct key *amount;
};

static void name_bucket(char *text, size_t size, const struct field_key *bucket)
{
	char lowest[24] = "";
	char highest[24] = "";

	if (bucket->lowest != INT64_MIN)
		snprintf(lowest, sizeof(lowest), "%" PRId64, bucket->lowest);
	if (bucket->highest != INT64_MAX)
		snprintf(highest, sizeof(highest), "%" PRId64, bucket->highest);
	if (*lowest && bucket->lowest == bucket->highest)
		snprintf(text, size, "%s[%s]", bucket->text, lowest);
	else
		snprintf(text, size, "%s[%s..%s]", bucket->text, lowest, highest);
}

/* A bucket joins with its histogram's count and sum or not at all, so the three always agree. */
static int admit_bucket(struct keys *keys, const struct field_key *record, struct key_form form,
			struct record_keys *admitted)
{
	char texts[3][KEY_TEXT_MAX + 8];
	struct key_form forms[3] = { form, form, form };
	struct key *found[3];

	snprintf(texts[0], sizeof(texts[0]), "%s[count]", record->text);
	snprintf(texts[1], sizeof(texts[1]), "%s[sum]", record->text);
	name_bucket(texts[2], sizeof(texts[2]), record);
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
		forms[i].text = texts[i];
	forms[0].kind = KEY_HISTOGRAM_COUNT;
	forms[1].kind = KEY_HISTOGRAM_SUM;
	forms[2].kind = KEY_HISTOGRAM_BUCKET;
	forms[2].lowest = record->lowest;
	forms[2].highest = record->highest;

	int err = keys_admit_from_fields(keys, forms, ARRAY_LENGTH(forms), found);

	if (!err)
		*admitted = (struct record_keys){ found[2], found[0], found[1] };
	return err;
}

static int admit_record(struct keys *keys, const struct field_key *record,
			struct record_keys *admitted)
{
	struct key_form form = { .text = record->text,
				 .name_length = record->name_length,
				 .series_length = strlen(record->text) };
	struct key *key;
	int err;

	*admitted = (struct record_keys){ 0 };
	if (record->kind == RECORD_BUCKET) {
		err = admit_bucket(keys, record, form, admitted);
	} else {
		err = keys_admit_from_fields(keys, &form, 1, &key);
		if (!err && record->kind == RECORD_EVENTS) {
			admitted->events = key;
		} else if (!err) {
			admitted->amount = key;
			key->can_fall |= record->lowest < 0;
		}
	}
	return err == -ENOSPC ? 0 : err;
}

static int feed(const struct sink *sink, struct key *key, const struct cell *cell)
{
	if (!key || !sink->values)
		return 0;
	key->can_fall |= cell->sum.value < 0 && !cell->sum.wraps;
	return array_append(sink->values, (struct cell){ key->index, cell->cpu, cell->sum })
		       ? 0
		       : -ENOMEM;
}

/* Takes the record's cells from *@next on. */
static int pour_record(const struct sink *sink, const struct field_key *record,
		       const cells_t *cells, size_t *next)
{
	uint32_t end = record->slot + record_slot_count(record->kind);
	struct record_keys keys;
	int err = admit_record(&sink->channel->keys, record, &keys);

	for (; !err && *next < cells->count && cells->items[*next].index < end; ++*next) {
		const struct cell *cell = &cells->items[*next];

		if (cell->index > record->slot) {
			err = feed(sink, keys.amount, cell);
		} else if (cell->index == record->slot) {
			if (!keys.events && !keys.amount)
				sink->drops[DROP_MAP_FULL] += cell->sum.value;
			err = feed(sink, keys.events, cell);
			if (!err)
				err = feed(sink, keys.also_events, cell);
		}
	}
	return err;
}

static int pour_segment(const struct sink *sink, const struct reading *reading,
			const cells_t *cells)
{
	const struct keys *keys = &sink->channel->keys;
	uint32_t first_field_slot = SEGMENT_FIRST_FIXED_SLOT + keys->limit;
	size_t next = 0;
	int err = 0;

	sink->drops[DROP_CORRUPT_SEGMENT] += reading->corrupt;
	for (; !err && next < cells->count && cells->items[next].index < first_field_slot; next++) {
		const struct cell *cell = &cells->items[next];

		if (cell->index < DROP_REASON_COUNT)
			sink->drops[cell->index] += cell->sum.value;
		else
			err = feed(sink, keys_find_slot(keys, cell->index), cell);
	}
	for (size_t i = 0; !err && sink->values && i < reading->key_count; i++)
		err = pour_record(sink, &reading->keys[i], cells, &next);
	return err;
}

static int pour_counter(const struct sink *sink, const struct counter *counter,
			const cells_t *cells)
{
	array_for_each (cell, cells) {
		if (!counter->key)
			sink->drops[*counter->key_text ? DROP_MAP_FULL : DROP_KEY_TOO_LONG] +=
				cell->sum.value;
		if (feed(sink, counter->key, cell))
			return -ENOMEM;
	}
	return 0;
}

/* Appends what the source has counted since its baseline. */
static int pour(const struct sink *sink, const struct reading *reading)
{
	struct source *source = reading->source;
	AUTO_CELLS difference = { 0 };
	const cells_t *cells = source->baseline.count ? &difference : &reading->cells;

	if (source->baseline.count &&
	    cells_subtract(&difference, &reading->cells, &source->baseline))
		return -ENOMEM;
	if (source->type == SOURCE_SEGMENT)
		return pour_segment(sink, reading, cells);
	return pour_counter(sink, counter_of(source), cells);
}

/* Moves the reading's values and drops into its channel, all or nothing. */
static int fold(const struct reading *reading)
{
	struct source *source = reading->source;
	struct channel *channel = source->channel;
	bool is_counter = source->type == SOURCE_COUNTER;
	uint64_t drops[DROP_REASON_COUNT] = { 0 };
	AUTO_CELLS values = { 0 };
	bool keeps = is_counter || channel->config.sums_dead_groups;
	int err = pour(&(struct sink){ channel, keeps ? &values : NULL, drops }, reading);

	if (!err && is_counter)
		err = cells_append_all(&channel->ended_counters, &values);
	if (err)
		return err;
	for (size_t i = 0; i < DROP_REASON_COUNT; i++)
		channel->drops[i] += drops[i];
	if (is_counter) {
		cells_normalize(&channel->ended_counters);
		return 0;
	}
	cells_normalize(&values);
	array_for_each (cell, &values)
		value_add(&channel->keys.all.items[cell->index]->shared,
			  cell_narrow(cell, group_of(source)->bits));
	return 0;
}

int sample_retire(struct reading *reading)
{
	int err = fold(reading);

	if (err)
		return err;
	if (reading->source->type == SOURCE_SEGMENT) {
		group_free(group_of(reading->source));
	} else {
		counter_annotate_key(counter_of(reading->source), reading);
		counter_free(counter_of(reading->source));
	}
	reading->source = NULL;
	return 0;
}

void sample_salvage(struct source *source)
{
	struct counter *counter = counter_of(source);

	/* If even this fails, the note below still holds. */
	(void)fold(&(struct reading){ .source = source, .cells = counter->last_reading });
	cells_clear(&counter->last_reading);
	cells_clear(&source->baseline);
	counter->state = COUNTER_UNOPENED;
	counter->from_exec = false;
	if (counter->key)
		key_set_note(counter->key, "events were missed while the consumer restarted");
}

static bool is_of(const struct reading *reading, const struct channel *channel)
{
	return reading->source && reading->source->channel == channel;
}

static struct group_sample *add_group(struct sample *sample, const struct group *group,
				      unsigned int bits)
{
	if (!array_append(&sample->groups, (struct group_sample){ .group = group, .bits = bits }))
		return NULL;
	return &sample->groups.items[sample->groups.count - 1];
}

static int take_segment(struct sample *sample, const struct reading *reading)
{
	const struct group *group = group_of(reading->source);
	struct sink sink = { .channel = sample->channel, .drops = sample->drops };

	if (group->bits) {
		struct group_sample *added = add_group(sample, group, group->bits);

		if (!added)
			return -ENOMEM;
		sink.values = &added->values;
	}
	return pour(&sink, reading);
}

static int take_counter(struct sample *sample, const struct reading *reading)
{
	struct counter *counter = counter_of(reading->source);

	counter_annotate_key(counter, reading);
	counter->last_reading.count = 0;
	if (cells_append_all(&counter->last_reading, &reading->cells))
		return -ENOMEM;
	return pour(
		&(struct sink){ sample->channel, &sample->groups.items[0].values, sample->drops },
		reading);
}

int sample_take(struct sample *sample, struct channel *channel, const struct reading *readings,
		size_t count)
{
	bool kernel = channel->config.type == CHANNEL_KERNEL;
	int err = 0;

	*sample = (struct sample){ .channel = channel };
	memcpy(sample->drops, channel->drops, sizeof(sample->drops));
	if (kernel) {
		struct group_sample *global =
			add_group(sample, NULL, channel_bits_for(channel, DAEMON_WORD_SIZE));

		err = global ? cells_append_all(&global->values, &channel->ended_counters)
			     : -ENOMEM;
	}
	for (size_t i = 0; !err && i < count; i++)
		if (is_of(&readings[i], channel))
			err = (kernel ? take_counter : take_segment)(sample, &readings[i]);
	array_for_each (group, &sample->groups)
		cells_normalize(&group->values);
	return err;
}

void sample_destroy(struct sample *sample)
{
	array_for_each (group, &sample->groups)
		cells_clear(&group->values);
	free(sample->groups.items);
}

int64_t sample_total(const struct sample *sample, const struct key *key)
{
	struct value total = key->shared;

	array_for_each (group, &sample->groups)
		array_for_each (cell, &group->values)
			if (cell->index == key->index)
				value_add(&total, cell_narrow(cell, group->bits));
	return total.number;
}

void sample_reset(struct channel *channel, struct reading *readings, size_t count)
{
	struct source *source;

	for (size_t i = 0; i < count; i++)
		if (is_of(&readings[i], channel))
			cells_move(&readings[i].source->baseline, &readings[i].cells);
	array_for_each (key, &channel->keys.all) {
		(*key)->shared = (struct value){ 0 };
		(*key)->has_counted = false;
		key_set_note(*key, NULL);
	}
	cells_clear(&channel->ended_counters);
	memset(channel->drops, 0, sizeof(channel->drops));
	channel->clear_count++;
	if (channel->config.type != CHANNEL_KERNEL)
		return;
	cds_list_for_each_entry (source, &channel->sources, link)
		if (counter_of(source)->state == COUNTER_FAILED && counter_of(source)->key)
			key_set_note(counter_of(source)->key, counter_of(source)->failure);
}
