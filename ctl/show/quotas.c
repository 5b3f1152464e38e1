#include "ctl/show/quotas.h"

#include <inttypes.h>

#include "ctl/cli/table.h"
#include "ctl/cli/values.h"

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
