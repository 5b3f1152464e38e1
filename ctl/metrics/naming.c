#include "ctl/metrics/naming.h"

#include <string.h>

#include "base/text.h"
#include "ctl/cli/memory.h"
#include "ctl/client/labels.h"
#include "ctl/metrics/exposition.h"

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Moves a field out of the way of a label that means something else. */
#define FIELD_PREFIX "field_"

static bool is_reserved_label(const char *name)
{
	static const char *const reserved[] = {
		"by",  "channel", "channel_type", "instance", "job",
		"key", "le",      "owner_uid",    "quantile", "session",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(reserved); i++) {
		if (strcmp(name, reserved[i]) == 0)
			return true;
	}
	return starts_with(name, "__") || starts_with(name, FIELD_PREFIX);
}

/* The daemon allows no other names, but a broken application can spell anything. */
static bool are_valid(const struct labels *fields)
{
	for (size_t i = 0; i < fields->count; i++) {
		if (strchr(DIGITS, *fields->list[i].name))
			return false;
		for (size_t j = 0; j < i; j++) {
			if (strcmp(fields->list[i].name, fields->list[j].name) == 0)
				return false;
		}
	}
	return true;
}

static void add_field(char **labels, const struct label *field)
{
	AUTO_FREE char *name = text_format(
		"%s%s", is_reserved_label(field->name) ? FIELD_PREFIX : "", field->name);

	labels_add(labels, name, field->value);
}

/*
 * Prometheus ignores the order of labels and those that are empty, so without `by` it would take
 * k{a="1",b=""}, k{b="",a="1"} and k{a="1"} for one series.
 */
bool naming_init(struct naming *naming, const struct key *key)
{
	AUTO(labels) fields = labels_of_key(key);

	if (fields->count ? !are_valid(fields) : strcmp(key->name, key->series) != 0)
		return false;
	*naming = (struct naming){ key->name, .labels = labels_with(NULL, "key", key->name) };
	for (size_t i = 0; i < fields->count; i++)
		text_join(&naming->by, ",", fields->list[i].name);
	if (naming->by)
		labels_add(&naming->labels, "by", naming->by);
	for (size_t i = 0; i < fields->count; i++)
		add_field(&naming->labels, &fields->list[i]);
	return true;
}

void naming_destroy(struct naming *naming)
{
	free(naming->by);
	free(naming->labels);
}

static char *stem_of(const char *key_name)
{
	char *stem = text_format("tally_%s", key_name);

	for (char *byte = stem; *byte; byte++) {
		if (strchr(UPPER_CASE, *byte))
			*byte += 'a' - 'A';
		else if (!strchr(LOWER_CASE DIGITS, *byte))
			*byte = '_';
	}
	return stem;
}

static char *name_ending_in(const char *key_name, const char *ending)
{
	AUTO_FREE char *stem = stem_of(key_name);

	return text_format("%s%s", stem, ends_with(stem, ending) ? "" : ending);
}

char *counter_name(const char *key_name)
{
	return name_ending_in(key_name, "_total");
}

char *gauge_name(const char *key_name)
{
	return name_ending_in(key_name, "_value");
}

char *histogram_name(const char *key_name)
{
	static const char *const endings[] = {
		"_bucket", "_buckets", "_count", "_sum", "_total", "_value",
	};
	AUTO_FREE char *stem = stem_of(key_name);

	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
		if (ends_with(stem, endings[i]))
			return text_format("%s_samples", stem);
	}
	return TAKE(stem);
}
