#include "sessiond/service/planner.h"

#include "sessiond/model/plan.h"
#include "sessiond/wire/plan.h"

int planner_refresh(struct daemon *daemon, struct program *program)
{
	uint64_t generation = generation_file_current(&daemon->generations, program->uid);
	struct plan plan = { 0 };

	if (program->plan.generation == generation)
		return 0;
	arena_release(&program->plan.arena);
	program->plan = (struct program_plan){ 0 };

	int err = plan_make(&plan, program);

	if (!err)
		err = wire_plan(&program->plan, &plan);
	if (!err)
		program->plan.generation = generation;
	plan_destroy(&plan);
	return err;
}

int planner_refresh_all(struct daemon *daemon)
{
	struct program *program;

	cds_list_for_each_entry (program, &daemon->registry.programs, link) {
		int err = program->process_count ? planner_refresh(daemon, program) : 0;

		if (err)
			return err;
	}
	return 0;
}
