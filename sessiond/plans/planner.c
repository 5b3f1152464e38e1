#include "sessiond/plans/planner.h"

#include <errno.h>

#include "sessiond/messages/plan.h"
#include "sessiond/model/gauge.h"

/* Of one ordinary user's programs, ahead of their attaching. */
#define PLANNING_PER_ROUND_NS 50000000

static bool has_seen_shared_rules(const struct program *program)
{
	return program->plan.was_tried &&
	       program->plan.shared_version ==
		       program->registry->quotas.administrators.rules_version;
}

static bool has_seen_all_rules(const struct program *program)
{
	return has_seen_shared_rules(program) &&
	       program->plan.own_version == program->account->rules_version;
}

static int charge(struct program *program)
{
	size_t size = arena_size(&program->plan.arena);

	programs_make_room(program->account, 0, size);
	return quota_charge(&program->plan.receipt, program->account, RESOURCE_PROGRAM_MEMORY,
			    size);
}

static int remake(struct program *program)
{
	struct plan plan = { 0 };

	program_drop_plan(program);

	int err = plan_make(&plan, program);
	bool is_too_much_work = err == -EDQUOT;

	if (!err)
		err = gauges_plan(&plan, &program->plan, program_has_two_areas(program));
	if (!err)
		err = wire_plan(&program->plan, &plan);
	if (!err)
		err = charge(program);
	plan_destroy(&plan);
	if (err)
		program_drop_plan(program);
	program->plan.is_too_much_work = is_too_much_work;
	program->plan.was_tried = !err || err == -EDQUOT;
	program->plan.shared_version = program->registry->quotas.administrators.rules_version;
	program->plan.own_version = program->account->rules_version;
	return err;
}

int planner_refresh(struct program *program)
{
	bool is_current = has_seen_all_rules(program);

	if (is_current && program->plan.is_too_much_work)
		return -EDQUOT;
	return is_current && program->plan.bytes ? 0 : remake(program);
}

/* The keys of what is left out join when its processes next attach, or in a later round. */
static int refresh_in_round(struct program *program, uint64_t round)
{
	struct account *account = program->account;

	if (time_used_in(&account->planning, round) >= PLANNING_PER_ROUND_NS &&
	    !account_is_administrators(account))
		return 0;

	uint64_t began_at = processor_time_now();
	int err = planner_refresh(program);

	account->planning.spent += processor_time_now() - began_at;
	return err == -EDQUOT ? 0 : err;
}

int planner_refresh_realm(struct registry *registry, realm_t realm)
{
	uint64_t round = registry_next_id(registry);
	struct program *program;
	int err = 0;

	cds_list_for_each_entry (program, &registry->programs, link) {
		if (err || !program->process_count || !realm_covers(realm, program->uid))
			continue;
		if (!(realm == REALM_ADMINISTRATORS ? has_seen_shared_rules(program)
						    : has_seen_all_rules(program)))
			err = refresh_in_round(program, round);
	}
	return err;
}
