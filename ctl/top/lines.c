#include "ctl/top/lines.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/show/maps.h"

/* A channel's totals and changes, as two sheets with the same rows. */
struct pair {
	const struct channel *now;
	const struct channel *change; /* NULL if there is none yet, and so is its sheet */
	struct sheet *totals;
	struct sheet *changes;
};

/* Some neighbours among a channel's groups. */
struct span {
	size_t first;
	size_t count;
};

static struct pair pair_open(const struct source *source, size_t index)
{
	struct pair pair = { .now = &source->reading->channels[index] };

	pair.totals = sheet_new(pair.now, source->selection);
	if (source->change) {
		pair.change = &source->change->channels[index];
		pair.changes = sheet_new(pair.change, source->selection);
	}
	return pair;
}

static void pair_close(struct pair *pair)
{
	if (pair->totals)
		sheet_free(pair->totals);
	if (pair->changes)
		sheet_free(pair->changes);
}

#define AUTO_PAIR __attribute__((cleanup(pair_close))) struct pair

static void pair_fill(struct pair *pair, struct span span, int cpu)
{
	sheet_fill(pair->totals, pair->now->groups + span.first, span.count, cpu);
	if (pair->change)
		sheet_fill(pair->changes, pair->change->groups + span.first, span.count, cpu);
}

/* With only the rows of @subject's key; without sheets if that is gone. */
static struct pair pair_of_subject(const struct source *source, const struct subject *subject)
{
	for (size_t i = 0; i < source->reading->channel_count; i++) {
		const struct channel *channel = &source->reading->channels[i];
		const struct key *key = channel_find_key(channel, subject->key_id);

		if (channel->id != subject->channel_id || !key)
			continue;

		struct pair pair = pair_open(source, i);

		sheet_keep_item(pair.totals, key - channel->keys);
		if (pair.changes)
			sheet_keep_item(pair.changes, key - channel->keys);
		return pair;
	}
	return (struct pair){ 0 };
}

static uint64_t owner_of(const struct group *group)
{
	return group->type == TALLY_MAP_GROUP_TYPE_USER_PER_USER ? group->owner_id : group->id;
}

static struct span span_at(const struct channel *channel, size_t first)
{
	return (struct span){ first,
			      count_groups_of_owner(channel->groups + first,
						    channel->groups + channel->group_count) };
}

static struct span span_of_subject(const struct channel *channel, const struct subject *subject)
{
	if (subject->depth == DEPTH_KEYS)
		return (struct span){ 0, channel->group_count };
	for (size_t i = 0; i < channel->group_count; i++) {
		const struct group *group = &channel->groups[i];

		if (group->type == subject->owner_type && owner_of(group) == subject->owner)
			return span_at(channel, i);
	}
	return (struct span){ 0 };
}

/* For the item at @row of a filled pair. Takes @label over. */
static void add_line(struct lines *lines, const struct pair *pair, size_t row,
		     struct subject subject, char *label)
{
	struct item item = sheet_item_at(pair->totals, row);
	struct line line = {
		.subject = subject,
		.channel = pair->now,
		.key = item.rows->key,
		.total = item.rows->in_histogram ? (struct total){ .value = (int64_t)item.value }
						 : item.rows->total,
		.has_rate = pair->change && row_is_counted(item.rows) &&
			    !kind_is_level(item.rows->key->metric_kind),
	};

	line.label = label;
	for (size_t i = 0; i < item.row_count; i++)
		line.total.overflow |= item.rows[i].total.overflow;
	if (line.has_rate) {
		line.delta = sheet_item_at(pair->changes, row).value;
		line.rate = (double)line.delta / pair->change->seconds;
	}
	must_append(lines, line);
}

static void add_keys(struct lines *lines, const struct source *source, size_t index)
{
	AUTO_PAIR pair = pair_open(source, index);

	pair_fill(&pair, (struct span){ 0, pair.now->group_count }, EVERY_CPU);
	for (size_t row = 0; row < pair.totals->row_count;) {
		struct item item = sheet_item_at(pair.totals, row);
		const struct key *key = item.rows->key;
		struct subject subject = {
			.channel_id = pair.now->id,
			.key_id = key->id,
			.is_histogram = item.rows->in_histogram,
			.cpu = EVERY_CPU,
		};

		add_line(lines, &pair, row, subject,
			 text_format("%s", subject.is_histogram ? key->series : key->text));
		row += item.row_count;
	}
}

static void add_owners(struct lines *lines, struct pair *pair, struct subject subject)
{
	for (size_t i = 0; i < pair->now->group_count;) {
		const struct group *group = &pair->now->groups[i];
		struct span span = span_at(pair->now, i);

		subject.depth = DEPTH_OWNERS;
		subject.owner_type = group->type;
		subject.owner = owner_of(group);
		pair_fill(pair, span, EVERY_CPU);
		add_line(lines, pair, 0, subject,
			 group->type == TALLY_MAP_GROUP_TYPE_TOTAL
				 ? text_format("(reading the owners)")
				 : owner_title(group));
		i += span.count;
	}
}

static void add_cpus(struct lines *lines, struct pair *pair, struct subject subject)
{
	struct span span = span_of_subject(pair->now, &subject);
	uint64_t cpu_count = span.count ? pair->now->groups[span.first].map_count : 0;

	subject.depth = DEPTH_CPUS;
	for (subject.cpu = 0; (uint64_t)subject.cpu < cpu_count; subject.cpu++) {
		pair_fill(pair, span, subject.cpu);
		add_line(lines, pair, 0, subject, text_format("CPU %d", subject.cpu));
	}
}

int line_compare(const struct line *a, const struct line *b)
{
	const struct subject *one = &a->subject;
	const struct subject *other = &b->subject;

	if (one->channel_id != other->channel_id)
		return COMPARE(one->channel_id, other->channel_id);
	if (one->depth == DEPTH_CPUS)
		return COMPARE(one->cpu, other->cpu);
	if (one->depth == DEPTH_OWNERS)
		return one->owner_type != other->owner_type
			       ? COMPARE(one->owner_type, other->owner_type)
			       : COMPARE(one->owner, other->owner);

	int order = strcmp(a->label, b->label);

	return order ? order : COMPARE(one->is_histogram, other->is_histogram);
}

static int compare_lines(const void *a, const void *b)
{
	return line_compare(a, b);
}

struct lines lines_below(const struct source *source, const struct subject *parent)
{
	AUTO_PAIR pair = parent ? pair_of_subject(source, parent) : (struct pair){ 0 };
	struct lines lines = { 0 };

	for (size_t i = 0; !parent && i < source->reading->channel_count; i++) {
		const struct channel *channel = &source->reading->channels[i];

		if (selects_channel(source->selection, channel->type, channel->name))
			add_keys(&lines, source, i);
	}
	if (parent && pair.totals && pair.totals->row_count)
		(parent->depth == DEPTH_KEYS ? add_owners : add_cpus)(&lines, &pair, *parent);
	if (lines.count)
		qsort(lines.items, lines.count, sizeof(*lines.items), compare_lines);
	return lines;
}

void lines_clear(struct lines *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		free(lines->items[i].label);
	free(lines->items);
	*lines = (struct lines){ 0 };
}

static void remember(struct history *history, double rate)
{
	memmove(history->rates + 1, history->rates, sizeof(history->rates) - sizeof(float));
	history->rates[0] = (float)rate;
	history->count += history->count < HISTORY_LENGTH;
}

void lines_continue(struct lines *lines, const struct lines *earlier)
{
	for (size_t i = 0, j = 0; i < lines->count; i++) {
		struct line *line = &lines->items[i];

		while (j < earlier->count && line_compare(&earlier->items[j], line) < 0)
			j++;
		if (j < earlier->count && line_compare(&earlier->items[j], line) == 0)
			line->history = earlier->items[j].history;
		if (line->has_rate)
			remember(&line->history, line->rate);
		else if (kind_is_level(line->key->metric_kind) && !line->total.is_unset)
			remember(&line->history, (double)total_real(&line->total));
	}
}

struct sheet *subject_sheet(const struct source *source, const struct subject *subject,
			    bool changes)
{
	AUTO_PAIR pair = pair_of_subject(source, subject);

	if (!pair.totals || !pair.totals->row_count)
		return NULL;
	pair_fill(&pair, span_of_subject(pair.now, subject), subject->cpu);
	return changes ? TAKE(pair.changes) : TAKE(pair.totals);
}
