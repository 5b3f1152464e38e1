#include "ctl/show/health.h"

#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/table.h"
#include "ctl/cli/values.h"

enum unit {
	UNIT_COUNT,
	UNIT_FLAG,
	UNIT_TIME,
};

static const struct figure {
	enum tally_health_figure id;
	enum unit unit;
	const char *member;
	const char *title;
} figures[] = {
	{ TALLY_HEALTH_START_TIME, UNIT_TIME, "started", "started" },
	{ TALLY_HEALTH_CONSUMER_UP, UNIT_FLAG, "consumer_up", "consumer up" },
	{ TALLY_HEALTH_CONSUMER_RESTARTS, UNIT_COUNT, "consumer_restarts", "consumer restarts" },
	{ TALLY_HEALTH_SESSIOND_RESTARTS, UNIT_COUNT, "sessiond_restarts",
	  "session daemon restarts" },
	{ TALLY_HEALTH_GAPS, UNIT_COUNT, "gaps", "gaps in counting" },
	{ TALLY_HEALTH_JOURNAL_UP, UNIT_FLAG, "journal_up", "journal up to date" },
	{ TALLY_HEALTH_JOURNAL_BYTES, UNIT_COUNT, "journal_bytes", "bytes of journal" },
	{ TALLY_HEALTH_PROCESSES, UNIT_COUNT, "processes", "attached processes" },
	{ TALLY_HEALTH_SESSIONS, UNIT_COUNT, "sessions", "sessions" },
	{ TALLY_HEALTH_CHANNELS, UNIT_COUNT, "channels", "channels" },
	{ TALLY_HEALTH_TRIGGERS, UNIT_COUNT, "triggers", "triggers" },
	{ TALLY_HEALTH_SEGMENT_BYTES, UNIT_COUNT, "segment_bytes", "bytes of shared memory" },
	{ TALLY_HEALTH_SESSIOND_MEMORY, UNIT_COUNT, "sessiond_memory",
	  "bytes in the session daemon" },
	{ TALLY_HEALTH_CONSUMER_MEMORY, UNIT_COUNT, "consumer_memory", "bytes in the consumer" },
	{ TALLY_HEALTH_DROPS, UNIT_COUNT, "drops", "drops" },
};

static char *figure_text(const struct figure *figure, uint64_t value)
{
	if (figure->unit == UNIT_TIME)
		return format_time(value);
	if (figure->unit == UNIT_FLAG)
		return text_format("%s", value ? "yes" : "no");
	return text_format("%" PRIu64, value);
}

void show_health(const struct tally_health *health)
{
	static const char *const headings[] = { "HEALTH", "VALUE", NULL };
	AUTO(table) table = table_new(headings);

	for (size_t i = 0; i < ARRAY_LENGTH(figures); i++) {
		uint64_t value;

		if (!tally_health_get(health, figures[i].id, &value))
			continue;

		AUTO_FREE char *text = figure_text(&figures[i], value);

		table_add_row(table);
		table_add_text(table, figures[i].title);
		table_add_text(table, text);
	}
	if (tally_health_get_consumer_release(health)) {
		table_add_row(table);
		table_add_text(table, "consumer release");
		table_add_text(table, tally_health_get_consumer_release(health));
	}
	table_print(table, stdout, "");
}

struct json_object *health_record(const struct tally_health *health)
{
	struct json_object *record = record_new();

	for (size_t i = 0; i < ARRAY_LENGTH(figures); i++) {
		const struct figure *figure = &figures[i];
		uint64_t value;

		if (!tally_health_get(health, figure->id, &value))
			record_set(record, figure->member, NULL);
		else if (figure->unit == UNIT_TIME)
			record_time(record, figure->member, value);
		else if (figure->unit == UNIT_FLAG)
			record_flag(record, figure->member, value);
		else
			record_count(record, figure->member, value);
	}
	record_text(record, "consumer_release", tally_health_get_consumer_release(health));
	return record;
}

const char *quota_scope_text(const struct tally_quota *quota)
{
	static const struct word scopes[] = {
		{ "user", .value = TALLY_QUOTA_SCOPE_USER },
		{ "total", .value = TALLY_QUOTA_SCOPE_TOTAL },
		{ "admin", .value = TALLY_QUOTA_SCOPE_ADMIN },
		{ 0 },
	};

	return word_text(scopes, tally_quota_get_scope(quota));
}

static bool is_notable(const struct tally_quota *quota)
{
	return tally_quota_get_refusals(quota) ||
	       tally_quota_get_used(quota) > tally_quota_get_limit(quota) / 2;
}

static void add_row(struct table *table, const struct tally_quota *quota)
{
	table_add_row(table);
	table_add_text(table, tally_quota_get_name(quota));
	if (tally_quota_get_scope(quota) == TALLY_QUOTA_SCOPE_USER)
		table_add_cell(table, "user %" PRIu32, tally_quota_get_uid(quota));
	else
		table_add_text(table, quota_scope_text(quota));
	table_add_cell(table, "%" PRIu64, tally_quota_get_used(quota));
	table_add_cell(table, "%" PRIu64, tally_quota_get_limit(quota));
	table_add_text(table, tally_quota_get_unit(quota));
	table_add_cell(table, "%" PRIu64, tally_quota_get_refusals(quota));
}

void show_quotas(const struct tally_health *health, bool all)
{
	static const char *const headings[] = { "LIMIT", "FOR",      ">USED", ">OF",
						"UNIT",  ">REFUSED", NULL };
	AUTO(table) table = table_new(headings);
	bool has_rows = false;

	for (size_t i = 0; i < tally_health_get_quota_count(health); i++) {
		const struct tally_quota *quota = tally_health_get_quota_at_index(health, i);

		if (all || is_notable(quota)) {
			add_row(table, quota);
			has_rows = true;
		}
	}
	if (has_rows)
		table_print(table, stdout, "");
	else
		puts("No limit is over half used, and none has refused anything; --limits lists "
		     "them.");
}

void quotas_record(struct json_object *list, const struct tally_health *health)
{
	for (size_t i = 0; i < tally_health_get_quota_count(health); i++) {
		const struct tally_quota *quota = tally_health_get_quota_at_index(health, i);
		struct json_object *record = list_add_record(list);

		record_text(record, "name", tally_quota_get_name(quota));
		record_text(record, "scope", quota_scope_text(quota));
		record_integer_if(record, "uid",
				  tally_quota_get_scope(quota) == TALLY_QUOTA_SCOPE_USER,
				  tally_quota_get_uid(quota));
		record_count(record, "used", tally_quota_get_used(quota));
		record_count(record, "limit", tally_quota_get_limit(quota));
		record_text(record, "unit", tally_quota_get_unit(quota));
		record_count(record, "refusals", tally_quota_get_refusals(quota));
	}
}
