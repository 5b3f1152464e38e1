#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/scoped.h"
#include "sessiond/model/admission.h"
#include "sessiond/model/declaration.h"
#include "sessiond/model/plan.h"
#include "tests/unit/model/fixture.h"

static void random_text(char *text, size_t most, unsigned int *seed)
{
	static const char bytes[] = "an{}=\",\\\n\xff";
	size_t length = rand_r(seed) % (most + 1);

	for (size_t i = 0; i < length; i++)
		text[i] = bytes[rand_r(seed) % (sizeof(bytes) - 1)];
	text[length] = '\0';
}

START_TEST(parsing_finds_the_series_that_a_key_was_spelled_from)
{
	static const char *const labels[] = { "a", "n", "_1" };
	unsigned int seed = 1;

	for (int round = 0; round < 20000; round++) {
		char name[8] = "k";
		char values[3 * 8];
		char text[KEY_SIZE];
		struct metric metric = { name, .labels = labels, .label_count = 1 + round % 3 };
		struct parsed_key parsed;
		size_t size = 0;

		random_text(name + 1, 6, &seed);
		for (size_t i = 0; i < metric.label_count; i++, size += strlen(values + size) + 1)
			random_text(values + size, 7, &seed);
		key_spell_series(text, &metric, values);
		key_parse(&parsed, text);
		if (metric_compare(&parsed.metric, &metric) ||
		    memcmp(parsed.values, values, size) != 0)
			ck_abort_msg("%s", text);
	}
}

START_TEST(any_text_parses_to_a_series_that_is_spelled_like_it)
{
	unsigned int seed = 1;
	int labelled = 0;

	for (int round = 0; round < 20000; round++) {
		char typed[32] = "k{a=\"";
		char spelled[KEY_SIZE];
		struct parsed_key parsed;

		random_text(typed + strlen(typed), 12, &seed);
		if (round % 4)
			memcpy(typed + strlen(typed), "\"}", 3);
		key_parse(&parsed, typed);
		key_spell_series(spelled, &parsed.metric, parsed.values);
		if (strcmp(spelled, typed) != 0)
			ck_abort_msg("%s became %s", typed, spelled);
		labelled += parsed.metric.label_count > 0;
	}
	ck_assert_int_gt(labelled, 1000);
}

START_TEST(labels_that_no_action_could_make_are_part_of_the_name)
{
	static const char *const texts[] = {
		"{a=\"1\"}",
		"k{}",
		"k{1=\"1\"}",
		"k{a=\"1\",a=\"2\"}",
		"k{a=\"1\",}",
		"k{a=\"\\x\"}",
		"k{a=\"1\"}[sum]",
		"k{a=\"\",b=\"\",c=\"\",d=\"\",e=\"\",f=\"\",g=\"\",h=\"\",i=\"\"}",
	};
	struct parsed_key parsed;

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		key_parse(&parsed, texts[i]);
		ck_assert_uint_eq(parsed.metric.label_count, 0);
		ck_assert_str_eq(parsed.metric.name, texts[i]);
	}
}

/* Plans "k" by s and i, and has the channel learn one record of that schema. */
static struct key *learn(const uint64_t *identity, size_t size, const char *text)
{
	char *labels[] = { "s", "i" };
	struct channel *channel = add_channel(64, 8);
	struct process *process = add_process(1, 64);
	struct plan plan = { 0 };

	add_trigger((struct action){ .key_template = "k", .labels = labels, .label_count = 2 });
	ck_assert_int_eq(plan_make(&plan, process->program), 0);

	struct field_key record = { RECORD_EVENTS,
				    text,
				    1,
				    .schema = plan.steps.items[0].schema,
				    .labels = (const uint8_t *)identity,
				    .labels_size = size };

	struct reading reading = { .source = &add_group(channel, process)->source,
				   .key_slots =
					   (uint32_t[]){ keys_first_field_slot(&channel->keys) },
				   .key_numbers = (uint32_t[]){ 0 },
				   .keys = &record,
				   .key_count = 1 };

	ck_assert_int_eq(admission_learn_keys(&reading), 0);
	plan_destroy(&plan);
	return channel->keys.all.items[0];
}

START_TEST(a_declared_record_is_read_from_its_values_and_not_from_its_text)
{
	uint64_t identity[] = { 0x2222222222222261, 0, (uint64_t)INT64_MIN };
	struct key *key = learn(identity, sizeof(identity), "x");

	ck_assert_str_eq(key->text,
			 "k{s=\"a\\\"\\\"\\\"\\\"\\\"\\\"\\\"\",i=\"-9223372036854775808\"}");
	ck_assert_str_eq(key->series->values, "a\"\"\"\"\"\"\"");
}

START_TEST(values_that_never_end_are_not_followed)
{
	uint64_t identity[SEGMENT_IDENTITY_MAX / 8];

	memset(identity, 'a', sizeof(identity));
	ck_assert_str_eq(learn(identity, _i ? sizeof(identity) : 8, "x")->text, "x");
}

START_TEST(applications_cannot_have_metrics_declared_without_end)
{
	struct channel *channel = add_channel(64, 1);
	struct trigger *trigger = add_trigger((struct action){ .key_template = "{event_name}" });

	for (uint64_t id = 1; id < 2 * (uint64_t)LIMIT_SPARE_SCHEMAS; id++) {
		char name[32];

		snprintf(name, sizeof(name), "%u", (unsigned int)id);

		struct metric metric = metric_named(name);
		struct schema schema = { .id = id };

		if (declare_record_metric(channel, &metric, trigger, trigger->actions,
					  &schema.owner) ||
		    (schema.owner && declare_schema(channel, schema)))
			ck_abort();
	}
	ck_assert_uint_eq(channel->keys.table.metrics.count, 1 + LIMIT_SPARE_SCHEMAS);
}

TCase *metrics_case(void)
{
	TCase *cases = fixture_case("metrics");

	tcase_add_test(cases, parsing_finds_the_series_that_a_key_was_spelled_from);
	tcase_add_test(cases, any_text_parses_to_a_series_that_is_spelled_like_it);
	tcase_add_test(cases, labels_that_no_action_could_make_are_part_of_the_name);
	tcase_add_test(cases, a_declared_record_is_read_from_its_values_and_not_from_its_text);
	tcase_add_loop_test(cases, values_that_never_end_are_not_followed, 0, 2);
	tcase_add_test(cases, applications_cannot_have_metrics_declared_without_end);
	return cases;
}
