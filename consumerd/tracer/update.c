#include "consumerd/tracer/update.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "consumerd/grow.h"
#include "consumerd/tracer/hook.h"
#include "consumerd/tracer/sweep.h"

/* For loading and attaching, and for what the consumer does meanwhile. */
#define SPARE_DESCRIPTORS 8

/* Following forks, and execs. */
#define LINKS_PER_SCOPE 2

struct update {
	struct tracer *tracer;
	const Tracer__Plan *plan;
	struct outcome *outcome;
	struct workshop shop;
	struct fault fault;
	struct finder finder;
	struct hooks hooks;
	bool has_outdated_hooks;
	int err;
};

void outcome_release(struct outcome *outcome)
{
	for (size_t i = 0; i < outcome->failure_count; i++) {
		free(outcome->failures[i]->message);
		free(outcome->failures[i]->triggers);
		free(outcome->failures[i]->slots);
		free(outcome->failures[i]);
	}
	free(outcome->failures);
	links_release(&outcome->retired);
}

/* With the fault's message. One that is the same as the last is the last. */
static Tracer__Failure *add_failure(struct update *update)
{
	struct outcome *outcome = update->outcome;
	size_t count = outcome->failure_count;

	if (count && strcmp(outcome->failures[count - 1]->message, update->fault.message) == 0)
		return outcome->failures[count - 1];

	AUTO_FREE Tracer__Failure *failure = malloc(sizeof(*failure));
	AUTO_FREE char *message = strdup(update->fault.message);

	if (!failure || !message || GROW(outcome->failures, count, count + 1)) {
		update->err = -ENOMEM;
		return NULL;
	}
	tracer__failure__init(failure);
	failure->message = TAKE(message);
	outcome->failures[outcome->failure_count++] = failure;
	return TAKE(failure);
}

static void blame(struct update *update, Tracer__Failure *failure, const Tracer__Step *step)
{
	size_t count = failure->n_triggers;

	if (GROW(failure->triggers, count, count + 1) ||
	    GROW(failure->slots, failure->n_slots, failure->n_slots + 1)) {
		update->err = -ENOMEM;
		return;
	}
	if (!count || failure->triggers[count - 1] != step->trigger)
		failure->triggers[failure->n_triggers++] = step->trigger;
	if (step->slot >= SEGMENT_FIRST_FIXED_SLOT)
		failure->slots[failure->n_slots++] = step->slot;
}

/* Those that @roster leaves out, or without one all. */
static void fail_steps(struct update *update, const struct hook *hook, const struct roster *roster)
{
	Tracer__Failure *failure = add_failure(update);

	for (size_t i = 0; failure && i < hook->binding_count; i++) {
		for (size_t j = 0; j < hook->bindings[i]->n_steps; j++) {
			const Tracer__Step *step = hook->bindings[i]->steps[j];

			if (!roster || roster_leaves_out(roster, step->trigger))
				blame(update, failure, step);
		}
	}
}

/* The hook goes on doing whatever it did before. */
static void fail_hook(struct update *update, const struct hook *hook)
{
	update->has_outdated_hooks = true;
	fail_steps(update, hook, NULL);
}

static void name_hook(struct update *update, const struct hook *hook)
{
	const Tracer__Binding *binding = hook->bindings[0];
	const char *location = update->plan->queries[binding->query]->location;
	char name[LIMIT_NAME_LENGTH + 1];

	snprintf(name, sizeof(name), "%s:%s", binding->event->provider, binding->event->name);
	fault_name(&update->fault, hook->is_of_syscalls ? "system calls"
				   : *location          ? location
							: name);
}

static void fail_scope(struct update *update, uint64_t trigger)
{
	Tracer__Failure *failure = add_failure(update);
	const Tracer__Plan *plan = update->plan;

	if (failure)
		blame(update, failure, &(Tracer__Step){ .trigger = trigger });
	for (size_t i = 0; failure && i < plan->n_bindings; i++)
		for (size_t j = 0; j < plan->bindings[i]->n_steps; j++)
			if (plan->bindings[i]->steps[j]->trigger == trigger)
				blame(update, failure, plan->bindings[i]->steps[j]);
}

static size_t count_open_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	if (!directory)
		return 0;
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

/* Asking first spares the wait that each link would take to undo. */
static int check_room(struct update *update, size_t link_count)
{
	size_t needed = DESCRIPTORS_PER_LINK * link_count;
	struct rlimit limit = { 0 };

	if (update->tracer->links.count + link_count > LIMIT_LINKS)
		return fault_set(&update->fault, -E2BIG,
				 "a channel can attach to at most %d tracepoints and probe sites "
				 "(spread the triggers over channels)",
				 LIMIT_LINKS);
	if (!link_count || getrlimit(RLIMIT_NOFILE, &limit) ||
	    count_open_descriptors() + needed + SPARE_DESCRIPTORS <= limit.rlim_cur)
		return 0;
	return fault_set(&update->fault, -EMFILE,
			 "attaching needs %zu file descriptors, more than are left (raise "
			 "tally-consumerd's limit of %llu)",
			 needed, (unsigned long long)limit.rlim_cur);
}

static int open_scope(struct update *update, const Tracer__Scope *wanted)
{
	struct tracer *tracer = update->tracer;
	int map = check_room(update, LINKS_PER_SCOPE)
			  ?: scope_open(&update->shop, wanted, &tracer->links);

	if (map < 0)
		return map;
	if (scopes_add(&tracer->scopes,
		       (struct scope){ .trigger = wanted->trigger,
				       .serial = ++tracer->store.header->last_scope,
				       .is_cgroup = *wanted->cgroup,
				       .map = map }))
		return fault_from_call(&update->fault, -ENOMEM, "keep the scope");
	return 0;
}

static void update_scopes(struct update *update)
{
	struct tracer *tracer = update->tracer;

	for (size_t i = 0; i < update->plan->n_scopes; i++) {
		const Tracer__Scope *wanted = update->plan->scopes[i];

		if (!scopes_find(&tracer->scopes, wanted->trigger) && open_scope(update, wanted)) {
			fail_scope(update, wanted->trigger);
			continue;
		}
		scopes_find(&tracer->scopes, wanted->trigger)->is_wanted = true;
		links_want(&tracer->links, scope_hook(wanted->trigger));
	}
}

/* Gives how many links are to be made. */
static size_t find_changes(struct update *update)
{
	struct tracer *tracer = update->tracer;
	size_t count = 0;

	for (size_t i = 0; i < update->hooks.count; i++) {
		struct hook *hook = &update->hooks.items[i];

		if (hook_is_current(hook, &tracer->links, &tracer->store)) {
			links_want(&tracer->links, hook->identity);
		} else if (hook_find_targets(hook, &update->finder, &update->fault)) {
			links_want(&tracer->links, hook->identity);
			name_hook(update, hook);
			fail_hook(update, hook);
		}
		count += hook_count_new_links(hook, &tracer->links);
	}
	return count;
}

struct fitting {
	const struct hook *hook;
	struct workshop shop;
};

static int try_loading(const void *context)
{
	const struct fitting *fitting = context;

	return hook_install(fitting->hook, &fitting->shop, NULL);
}

/* For a hook whose triggers have turned out to be too much together, as the fault says. */
static int install_those_that_fit(struct update *update, const struct hook *hook)
{
	__attribute__((cleanup(roster_release))) struct roster roster = { 0 };
	struct fitting fitting = { hook, update->shop };
	struct fault too_much = update->fault;

	fitting.shop.roster = &roster;

	int err = roster_fit(&roster, hook->bindings, hook->binding_count, try_loading, &fitting)
			  ?: hook_install(hook, &fitting.shop, &update->tracer->links);

	if (err)
		return err;
	update->fault = too_much;
	name_hook(update, hook);
	fail_steps(update, hook, &roster);
	return 0;
}

static void install(struct update *update, const struct hook *hook, bool attaches)
{
	int err = hook_install(hook, &update->shop, attaches ? &update->tracer->links : NULL);

	if (err == -E2BIG && !update->shop.is_trial)
		err = install_those_that_fit(update, hook);
	if (err) {
		name_hook(update, hook);
		fail_hook(update, hook);
	}
}

static void update_hooks(struct update *update)
{
	struct links *links = &update->tracer->links;
	bool has_room = check_room(update, find_changes(update)) == 0;
	struct fault no_room = update->fault;
	bool attaches = true;

	for (size_t i = 0; i < update->hooks.count; i++) {
		const struct hook *hook = &update->hooks.items[i];

		if (!hook->target_count)
			continue;
		if (!has_room && hook_count_new_links(hook, links)) {
			links_want(links, hook->identity);
			update->fault = no_room;
			fail_hook(update, hook);
		} else {
			install(update, hook, attaches);
		}
		attaches = !update->shop.is_trial;
	}
	if (!update->hooks.items[0].binding_count)
		memset(update->tracer->store.header->epochs, 0,
		       sizeof(update->tracer->store.header->epochs));
}

int tracer_update(struct tracer *tracer, const Tracer__Plan *plan, struct knowledge *knowledge,
		  struct outcome *outcome)
{
	struct update update = {
		.tracer = tracer,
		.plan = plan,
		.outcome = outcome,
		.shop = { &tracer->store, &tracer->schemas, &tracer->scopes, &knowledge->offsets,
			  .fault = &update.fault, .is_trial = !plan->source },
		.finder = { .knowledge = knowledge,
			    .queries = plan->queries,
			    .query_count = plan->n_queries },
	};

	tracer->store.header->update_count++;
	for (size_t i = 0; i < tracer->links.count; i++)
		tracer->links.items[i].is_wanted = false;
	for (size_t i = 0; i < tracer->scopes.count; i++)
		tracer->scopes.items[i].is_wanted = false;
	update_scopes(&update);

	int err = hooks_gather(&update.hooks, plan, &tracer->scopes);

	if (!err) {
		update_hooks(&update);
		links_retire(&tracer->links, &tracer->store, &outcome->retired);
		scopes_retire(&tracer->scopes);
	}
	if (!err && !update.has_outdated_hooks && !update.shop.is_trial)
		sweep_schemas(tracer, plan);
	hooks_release(&update.hooks);
	finder_release(&update.finder);
	return err ? err : update.err;
}
