#include "consumerd/tracer/roster.h"

#include <string.h>
#include <sys/param.h>

#include "consumerd/grow.h"

/* The verifier can take a second over each, and the channel cannot be read meanwhile. */
#define MOST_FAILED_TRIALS 24

struct member {
	uint64_t trigger;
	bool is_left_out;
};

static size_t position_of(const struct roster *roster, uint64_t trigger)
{
	size_t position = roster->count;

	while (position && roster->members[position - 1].trigger >= trigger)
		position--;
	return position;
}

static int enrol(struct roster *roster, uint64_t trigger)
{
	size_t position = position_of(roster, trigger);

	if (position < roster->count && roster->members[position].trigger == trigger)
		return 0;
	if (GROW(roster->members, roster->count, roster->count + 1))
		return -ENOMEM;
	memmove(roster->members + position + 1, roster->members + position,
		(roster->count++ - position) * sizeof(*roster->members));
	roster->members[position] = (struct member){ trigger, .is_left_out = true };
	return 0;
}

static void leave_out(struct member *members, size_t count, bool is_left_out)
{
	for (size_t i = 0; i < count; i++)
		members[i].is_left_out = is_left_out;
}

/* Tries them in batches, which it halves until it has found the one that is too much. */
static int admit(struct roster *roster, roster_trial *trial, const void *context)
{
	size_t batch = (roster->count + 1) / 2;

	for (size_t next = 0, failures = 0;
	     next < roster->count && failures < MOST_FAILED_TRIALS;) {
		batch = MIN(batch, roster->count - next);
		leave_out(roster->members + next, batch, false);

		int err = trial(context);

		if (err && err != -E2BIG)
			return err;
		leave_out(roster->members + next, batch, err);
		failures += err != 0;
		if (err && batch > 1)
			batch /= 2;
		else
			next += batch;
	}
	return 0;
}

int roster_fit(struct roster *roster, const Tracer__Binding *const *bindings, size_t binding_count,
	       roster_trial *trial, const void *context)
{
	for (size_t i = 0; i < binding_count; i++)
		for (size_t j = 0; j < bindings[i]->n_steps; j++)
			if (enrol(roster, bindings[i]->steps[j]->trigger))
				return -ENOMEM;
	return admit(roster, trial, context);
}

bool roster_leaves_out(const struct roster *roster, uint64_t trigger)
{
	return roster && roster->members[position_of(roster, trigger)].is_left_out;
}

void roster_release(struct roster *roster)
{
	free(roster->members);
}
