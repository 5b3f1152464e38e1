#include "sessiond/model/plan.h"
#include "tests/unit/model/fixture.h"

#define AUTO_PLAN __attribute__((cleanup(plan_destroy))) struct plan

static void make(struct plan *plan, unsigned int word_size)
{
	ck_assert_int_eq(plan_make(plan, add_process(1, word_size)->program), 0);
}

START_TEST(the_per_event_policy_keeps_the_oldest_amount)
{
	AUTO_PLAN plan = { 0 };

	add_channel(64, 8);
	add_trigger((struct action){
		.key_template = "k", .amount_type = AMOUNT_CONSTANT, .amount = 5 });
	add_trigger((struct action){ .key_template = "other" });
	add_trigger((struct action){
		.key_template = "k", .amount_type = AMOUNT_CONSTANT, .amount = 7 });
	make(&plan, 64);
	ck_assert_uint_eq(plan.steps.count, 2);
	ck_assert_int_eq(plan.steps.items[0].action->amount, 5);
	ck_assert_str_eq(plan.steps.items[1].key, "other");
}

START_TEST(an_action_with_a_missing_field_does_not_shadow_a_good_one)
{
	AUTO_PLAN plan = { 0 };

	add_channel(64, 8);
	add_trigger((struct action){
		.key_template = "k", .amount_type = AMOUNT_FIELD, .amount_field = "size" });
	add_trigger((struct action){ .key_template = "k" });
	make(&plan, 64);
	ck_assert_uint_eq(plan.steps.count, 2);
	ck_assert_uint_eq(plan.steps.items[0].slot, DROP_MISSING_FIELD);
	ck_assert_uint_eq(plan.steps.items[1].slot, SEGMENT_FIRST_FIXED_SLOT);
}

START_TEST(a_key_that_does_not_fit_becomes_a_counted_drop)
{
	struct channel *channel = add_channel(64, 1);
	AUTO_PLAN plan = { 0 };

	add_trigger((struct action){ .key_template = "z" });
	add_trigger((struct action){ .key_template = "a" });
	make(&plan, 64);
	ck_assert_ptr_nonnull(keys_find(&channel->keys, "z"));
	ck_assert_ptr_null(keys_find(&channel->keys, "a"));
	ck_assert_uint_eq(plan.steps.items[1].slot, DROP_MAP_FULL);
}

START_TEST(a_stopped_session_gets_no_step_and_no_key)
{
	struct channel *channel = add_channel(64, 8);
	AUTO_PLAN plan = { 0 };

	session->started = false;
	add_trigger((struct action){ .key_template = "k" });
	make(&plan, 64);
	ck_assert_uint_eq(plan.steps.count, 0);
	ck_assert_uint_eq(channel->keys.all.count, 0);
}

START_TEST(a_narrow_process_only_counts_drops_in_a_wide_channel)
{
	AUTO_PLAN plan = { 0 };

	add_channel(64, 8);
	add_trigger((struct action){ .key_template = "k" });
	make(&plan, 32);
	ck_assert_uint_eq(plan.steps.count, 1);
	ck_assert_uint_eq(plan.steps.items[0].slot, DROP_NARROW_PROCESS);
}

START_TEST(a_fixed_key_that_looks_labelled_overlaps_its_schema)
{
	char *labels[] = { "s" };
	AUTO_PLAN plan = { 0 };

	add_channel(64, 8);
	add_trigger((struct action){ .key_template = "k", .labels = labels, .label_count = 1 });
	add_trigger((struct action){ .key_template = "k{{s=\"x\"}}" });
	add_trigger((struct action){ .key_template = "k" });
	make(&plan, 64);
	ck_assert(plan_steps_overlap(&plan.steps.items[0], &plan.steps.items[1]));
	ck_assert(!plan_steps_overlap(&plan.steps.items[0], &plan.steps.items[2]));
}

TCase *plans_case(void)
{
	TCase *cases = fixture_case("plans");

	tcase_add_test(cases, the_per_event_policy_keeps_the_oldest_amount);
	tcase_add_test(cases, an_action_with_a_missing_field_does_not_shadow_a_good_one);
	tcase_add_test(cases, a_key_that_does_not_fit_becomes_a_counted_drop);
	tcase_add_test(cases, a_stopped_session_gets_no_step_and_no_key);
	tcase_add_test(cases, a_narrow_process_only_counts_drops_in_a_wide_channel);
	tcase_add_test(cases, a_fixed_key_that_looks_labelled_overlaps_its_schema);
	return cases;
}
