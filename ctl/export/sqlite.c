/* The script is printable ASCII, so no key can act on the sqlite3 shell or on a terminal. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/export/format.h"
#include "ctl/show/histogram.h"

/* Loads far faster than a statement for each row, and is within every SQLite's limits. */
#define ROWS_PER_STATEMENT 256

static const char schema[] =
	"CREATE TABLE channels (id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,\n"
	"  UNIQUE (name, type));\n"
	"CREATE TABLE groups (id INTEGER PRIMARY KEY,\n"
	"  channel_id INTEGER NOT NULL REFERENCES channels, type TEXT NOT NULL,\n"
	"  owner_id INTEGER, owner_name TEXT, value_type TEXT NOT NULL);\n"
	"CREATE TABLE keys (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);\n"
	"CREATE TABLE entries (group_id INTEGER NOT NULL REFERENCES groups, part_id INTEGER,\n"
	"  key_id INTEGER NOT NULL REFERENCES keys, value INTEGER, has_overflow INTEGER NOT "
	"NULL);\n"
	"CREATE TABLE drops (channel_id INTEGER NOT NULL REFERENCES channels,\n"
	"  reason TEXT NOT NULL, count INTEGER NOT NULL);\n"
	"CREATE TABLE key_notes (channel_id INTEGER NOT NULL REFERENCES channels,\n"
	"  key_id INTEGER NOT NULL REFERENCES keys, quality TEXT NOT NULL, note TEXT NOT NULL);\n"
	"CREATE TABLE key_times (channel_id INTEGER NOT NULL REFERENCES channels,\n"
	"  key_id INTEGER NOT NULL REFERENCES keys, enabled_ns INTEGER NOT NULL,\n"
	"  running_ns INTEGER NOT NULL, estimate INTEGER);\n"
	"CREATE TABLE real_values (group_id INTEGER NOT NULL REFERENCES groups,\n"
	"  key_id INTEGER NOT NULL REFERENCES keys, value NUMERIC);\n"
	"CREATE TABLE distributions (channel_id INTEGER NOT NULL REFERENCES channels,\n"
	"  key_id INTEGER NOT NULL REFERENCES keys, min NUMERIC, max NUMERIC,\n"
	"  p50 NUMERIC, p90 NUMERIC, p99 NUMERIC, is_estimate INTEGER NOT NULL);\n"
	"CREATE TABLE expired (channel_id INTEGER NOT NULL REFERENCES channels,\n"
	"  metric TEXT NOT NULL, kind TEXT NOT NULL, series INTEGER NOT NULL,\n"
	"  value NUMERIC, count INTEGER, has_overflow INTEGER NOT NULL);\n"
	"CREATE VIEW vmap AS SELECT channels.name AS channel_name, channels.type AS channel_type,\n"
	"  groups.type AS group_type, owner_id, owner_name, value_type, part_id,\n"
	"  keys.name AS key, value, has_overflow\n"
	"  FROM entries JOIN groups ON groups.id = group_id\n"
	"  JOIN channels ON channels.id = channel_id JOIN keys ON keys.id = key_id;\n";

struct script {
	FILE *stream;
	const char *table; /* of the statement that is open */
	unsigned int row_count;
	size_t group_count;
};

struct key_use {
	const char *text;
	size_t *id;
};

static void end_statement(struct script *script)
{
	if (script->row_count)
		fputs(");\n", script->stream);
	script->row_count = 0;
}

/* The values follow. Whatever comes next closes the row. */
static FILE *begin_row(struct script *script, const char *table)
{
	if (script->row_count == ROWS_PER_STATEMENT || strcmp(script->table, table) != 0)
		end_statement(script);
	script->table = table;
	if (script->row_count++)
		fputs("),\n(", script->stream);
	else
		fprintf(script->stream, "INSERT INTO %s VALUES\n(", table);
	return script->stream;
}

static bool is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

static void add_text(FILE *stream, const char *text)
{
	if (!is_printable_ascii(text)) {
		fputs(",CAST(X'", stream);
		for (; *text; text++)
			fprintf(stream, "%02x", (unsigned char)*text);
		fputs("' AS TEXT)", stream);
		return;
	}
	putc(',', stream);
	write_single_quoted(stream, text);
}

static void add_real_if(FILE *stream, bool known, long double number)
{
	AUTO_FREE char *digits = known && isfinite((double)number) ? real_text(number) : NULL;

	fprintf(stream, ",%s", digits ?: "NULL");
}

static int compare_uses(const void *a, const void *b)
{
	return strcmp(((const struct key_use *)a)->text, ((const struct key_use *)b)->text);
}

/* Channels share the table of keys. Gives the IDs of each channel's keys, one after the other. */
static size_t *write_keys(struct script *script, const struct reading *reading)
{
	size_t count = 0;

	for (size_t i = 0; i < reading->channel_count; i++)
		count += reading->channels[i].key_count;

	AUTO_FREE struct key_use *uses = allocate(count, sizeof(*uses));
	size_t *ids = allocate(count, sizeof(*ids));

	for (size_t i = 0, n = 0; i < reading->channel_count; i++) {
		for (size_t j = 0; j < reading->channels[i].key_count; j++, n++)
			uses[n] = (struct key_use){ reading->channels[i].keys[j].text, &ids[n] };
	}
	qsort(uses, count, sizeof(*uses), compare_uses);
	for (size_t i = 0, id = 0; i < count; i++) {
		if (i == 0 || compare_uses(&uses[i - 1], &uses[i]) != 0) {
			fprintf(begin_row(script, "keys"), "%zu", ++id);
			add_text(script->stream, uses[i].text);
		}
		*uses[i].id = id;
	}
	return ids;
}

static void write_entry(struct script *script, const struct group *group, const struct key *key,
			size_t key_id, const struct entry *entry)
{
	FILE *stream = begin_row(script, "entries");

	if (group->type == TALLY_MAP_GROUP_TYPE_SHARED)
		fprintf(stream, "%zu,NULL,", script->group_count);
	else
		fprintf(stream, "%zu,%u,", script->group_count, entry->cpu);
	if (key->quality == TALLY_MAP_KEY_QUALITY_NOT_COUNTED)
		fprintf(stream, "%zu,NULL,0", key_id);
	else
		fprintf(stream, "%zu,%" PRId64 ",%d", key_id, entry->value, entry->overflow);
}

/* Every key has a row for every map, so this fills the gaps between the group's entries. */
static void write_entries(struct script *script, const struct channel *channel,
			  const struct group *group, const size_t *key_ids)
{
	const struct entry none = { .key = UINT64_MAX };
	struct entry next = group->entry_count ? group_entry(group, 0) : none;
	uint64_t position = 0;

	for (uint64_t key = 0; key < channel->key_count && !ferror(script->stream); key++) {
		for (unsigned int cpu = 0; cpu < group->map_count; cpu++) {
			struct entry entry = { .key = key, .cpu = cpu };

			if (next.key == key && next.cpu == cpu) {
				entry = next;
				position++;
				next = position < group->entry_count ? group_entry(group, position)
								     : none;
			}
			write_entry(script, group, &channel->keys[key], key_ids[key], &entry);
		}
	}
}

static void write_group(struct script *script, size_t channel_id, const struct group *group)
{
	FILE *stream = begin_row(script, "groups");

	fprintf(stream, "%zu,%zu", ++script->group_count, channel_id);
	add_text(stream, word_text(group_type_words, group->type));
	if (group->owner_name) {
		fprintf(stream, ",%" PRIu64, group->owner_id);
		add_text(stream, group->owner_name);
	} else {
		fputs(",NULL,NULL", stream);
	}
	add_text(stream, word_text(value_type_words, group->value_type));
}

static void write_times(struct script *script, size_t id, const struct channel *channel,
			const size_t *key_ids)
{
	for (uint64_t i = 0; i < channel->key_count; i++) {
		const struct key *key = &channel->keys[i];

		if (!key->time_enabled)
			continue;
		fprintf(begin_row(script, "key_times"), "%zu,%zu,%" PRIu64 ",%" PRIu64, id,
			key_ids[i], key->time_enabled, key->time_running);
		if (key->has_estimate)
			fprintf(script->stream, ",%" PRIu64, key->estimate);
		else
			fputs(",NULL", script->stream);
	}
}

static void write_real_values(struct script *script, const struct channel *channel,
			      const struct group *group, const size_t *key_ids)
{
	for (uint64_t i = 0; group->has_details && i < channel->key_count; i++) {
		long double value;

		if (!group_real_value(group, &channel->keys[i], &value))
			continue;
		fprintf(begin_row(script, "real_values"), "%zu,%zu", script->group_count,
			key_ids[i]);
		add_real_if(script->stream, true, value);
	}
}

static void add_distribution(FILE *stream, const struct tally_distribution *distribution)
{
	long double sample = 0;
	bool is_estimate = false;
	bool known = tally_distribution_get_minimum(distribution, &sample);

	add_real_if(stream, known, sample);
	known = tally_distribution_get_maximum(distribution, &sample);
	add_real_if(stream, known, sample);
	for (const unsigned int *percent = shown_percentiles; *percent; percent++) {
		enum tally_precision precision =
			tally_distribution_get_percentile(distribution, *percent, &sample);

		add_real_if(stream, precision, sample);
		is_estimate |= precision > TALLY_PRECISION_CLOSE;
	}
	fprintf(stream, ",%d", is_estimate);
}

static void write_distributions(struct script *script, size_t id, const struct channel *channel,
				const size_t *key_ids)
{
	for (uint64_t i = 0; i < channel->key_count; i++) {
		if (channel->keys[i].kind != TALLY_MAP_KEY_KIND_HISTOGRAM_COUNT)
			continue;

		AUTO(tally_distribution)
		distribution = channel_distribution(channel, channel->keys[i].owner);

		fprintf(begin_row(script, "distributions"), "%zu,%zu", id, key_ids[i]);
		add_distribution(script->stream, distribution);
	}
}

static void write_expired(struct script *script, size_t id, const struct expired *expired)
{
	enum tally_metric_kind kind = tally_metric_get_kind(expired->metric);
	FILE *stream = begin_row(script, "expired");

	fprintf(stream, "%zu", id);
	add_text(stream, tally_metric_get_name(expired->metric));
	add_text(stream, tally_metric_kind_name(kind));
	fprintf(stream, ",%" PRIu64, expired->series_count);
	add_real_if(stream, !expired->total.is_unset, total_real(&expired->total));
	add_real_if(stream, kind == TALLY_METRIC_KIND_HISTOGRAM, expired->sample_count);
	fprintf(stream, ",%d", expired->total.overflow);
}

static void write_channel(struct script *script, size_t id, const struct channel *channel,
			  const size_t *key_ids)
{
	FILE *stream = script->stream;

	fprintf(begin_row(script, "channels"), "%zu", id);
	add_text(stream, channel->name);
	add_text(stream, word_text(channel_type_words, channel->type));
	for (uint64_t i = 0; i < channel->group_count; i++) {
		write_group(script, id, &channel->groups[i]);
		write_entries(script, channel, &channel->groups[i], key_ids);
		write_real_values(script, channel, &channel->groups[i], key_ids);
	}
	for (uint64_t i = 0; i < channel->drop_count; i++) {
		fprintf(begin_row(script, "drops"), "%zu", id);
		add_text(stream, tally_map_drop_reason_name(channel->drops[i].reason));
		fprintf(stream, ",%" PRIu64, channel->drops[i].count);
	}
	for (uint64_t i = 0; i < channel->key_count; i++) {
		const struct key *key = &channel->keys[i];

		if (key->quality == TALLY_MAP_KEY_QUALITY_EXACT)
			continue;
		fprintf(begin_row(script, "key_notes"), "%zu,%zu", id, key_ids[i]);
		add_text(stream, word_text(key_quality_words, key->quality));
		add_text(stream, key->note);
	}
	write_times(script, id, channel, key_ids);
	write_distributions(script, id, channel, key_ids);
	for (size_t i = 0; i < channel->expired_count; i++)
		write_expired(script, id, &channel->expired[i]);
}

static void write_sqlite(FILE *stream, const struct reading *reading)
{
	struct script script = { .stream = stream, .table = "" };

	fprintf(stream, "BEGIN;\n%s", schema);

	AUTO_FREE size_t *key_ids = write_keys(&script, reading);

	for (size_t i = 0, first_key = 0; i < reading->channel_count; i++) {
		write_channel(&script, i + 1, &reading->channels[i], key_ids + first_key);
		first_key += reading->channels[i].key_count;
	}
	end_statement(&script);
	/* A script with a hole in it must not load. */
	if (!ferror(stream))
		fputs("COMMIT;\n", stream);
}

const struct format format_sqlite = { .write = write_sqlite, .comment = "-- " };
