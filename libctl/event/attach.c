#include "libctl/event/attach.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <tally/event.h>
#include <unistd.h>

#include "libctl/event/add.h"
#include "libctl/event/attach-fields.h"
#include "libctl/event/child.h"
#include "libctl/event/context.h"
#include "libctl/event/exchange.h"
#include "libctl/event/hints.h"
#include "libctl/event/no-daemon.h"
#include "libctl/event/pair-tables.h"
#include "libctl/event/place.h"
#include "libctl/event/plan-store.h"
#include "libctl/event/stack.h"
#include "libctl/event/stranded.h"
#include "proto/feature-bits.h"
#include "proto/generation.h"

#define RETRY_FIRST_MS 10
#define RETRY_LONGEST_MS 1000
/* A time-out costs the application a second each time, so those are spaced far wider. */
#define RETRY_AFTER_TIMEOUT_FIRST_MS 2000
#define RETRY_AFTER_TIMEOUT_LONGEST_MS 32000

/* Not in the image: a child's epochs have to be above its parent's. */
static IN_DATA uintptr_t last_epoch;

static void begin_image(const struct module_list *modules)
{
	if (syscall(SYS_getrandom, &image.token, sizeof(image.token), GRND_NONBLOCK) < 0)
		image.token = frame_deadline_in(0) ^ (uint64_t)syscall(SYS_getpid) << 40;
	image.token |= 1;
	/* What a parent missed is the parent's to report. */
	for_each_site (site, modules)
		if (LOAD(state_of(site)->missed))
			STORE(state_of(site)->missed, 0);
	for (size_t i = 0; i < modules->count; i++)
		if (no_daemon_was_idle(modules->modules[i]))
			STORE(image.ran_without_plan, true);
}

/* Notes in each of the reply's segments how much of it the plan's steps use. */
static void find_reach(const struct reply *reply)
{
	struct bytes bindings = reply->plan;
	struct message binding;
	struct message step;

	for (size_t i = 0; i < reply->segment_count; i++)
		reply->segments[i].wanted.slots = SEGMENT_FIRST_FIXED_SLOT;
	while (message_next(&bindings, PLAN_BINDINGS, &binding)) {
		while (message_next(&binding.all, BINDING_STEPS, &step) &&
		       message_number(&step, STEP_SEGMENT) < reply->segment_count) {
			struct reach *wanted =
				&reply->segments[message_number(&step, STEP_SEGMENT)].wanted;

			wanted->slots = MAX(wanted->slots, message_number(&step, STEP_SLOT) + 1);
			if (message_number(&step, STEP_SCHEMA))
				wanted->units = wanted->area_slots = 1;
		}
	}
}

/* A group may come twice, and its descriptor with the first. False for the second. */
static bool merge_repeats(const struct reply *reply, size_t index, struct offered_segment *merged)
{
	for (size_t i = 0; i < reply->segment_count; i++) {
		const struct offered_segment *other = &reply->segments[i];

		if (other->group_id != merged->group_id)
			continue;
		if (i < index)
			return false;
		merged->notes_exit |= other->notes_exit;
		merged->wanted.slots = MAX(merged->wanted.slots, other->wanted.slots);
		merged->wanted.units |= other->wanted.units;
		merged->wanted.area_slots |= other->wanted.area_slots;
	}
	return true;
}

/* -EAGAIN if it takes another attach, for descriptors that this one did not ask for. */
static int map_segments(const struct reply *reply, const struct frame_fds *fds, size_t *next_fd)
{
	int outcome = 0;

	find_reach(reply);
	for (size_t i = 0; i < reply->segment_count; i++) {
		struct offered_segment segment = reply->segments[i];
		struct mapping *mapping = mappings_find(&image.mappings, segment.group_id);

		if (!merge_repeats(reply, i, &segment))
			continue;

		bool has_fd = !mapping || mapping->wants_fd;

		if (has_fd && *next_fd >= fds->count)
			return -EMFILE;

		int fd = has_fd ? fds->fds[(*next_fd)++] : -1;
		int err = mapping ? windows_extend(&mapping->windows, &mapping->layout,
						   segment.wanted, fd)
				  : mappings_add(&image.mappings, &segment, fd, reply->cpu_count);

		image.notes_exit |= segment.notes_exit;
		if (mapping) {
			mapping->notes_exit |= segment.notes_exit;
			mapping->wants_fd = err == -EAGAIN;
		}
		if (err && err != -EAGAIN)
			return err;
		outcome = outcome ?: err;
	}
	return outcome;
}

static void retire_segments(const struct reply *reply)
{
	struct bytes rest = reply->retired_groups;
	uint64_t group_id;

	while (take_fixed64(&rest, &group_id)) {
		struct mapping *mapping = mappings_find(&image.mappings, group_id);

		if (mapping)
			mappings_retire(&image.mappings, mapping);
	}
	/* The next request asks about those that this one left out and that the plan lacks. */
	for (size_t i = 0; i < image.mappings.count; i++)
		image.mappings.entries[i].wants_fd = false;
}

static int map_generation(const struct reply *reply, const struct frame_fds *fds)
{
	size_t page_size = getpagesize();

	if (!fds->count)
		return -EMFILE;
	/*
	 * No other page has had this word, so the process, or its parent, has mapped the right one.
	 */
	if (LOAD(tally_pages.generation) == reply->generation)
		return 0;
	if (mmap(&tally_pages.generation, page_size, PROT_READ, MAP_SHARED | MAP_FIXED, fds->fds[0],
		 (off_t)(reply->generation_page * page_size)) == MAP_FAILED)
		return -errno;
	return 0;
}

static void publish(const struct plan *plan, const struct reply *reply,
		    const struct module_list *modules)
{
	uint32_t cpu_limit = add_cpu_limit(reply->cpu_count);

	/* The limit has to suit every segment that a thread may still have a cell of. */
	if (tally_pages.cpu_limit > cpu_limit)
		STORE(tally_pages.cpu_limit, cpu_limit);
	plan_install(plan, modules, reply->generation);
	last_epoch++;
	for (size_t i = 0; i < modules->count; i++)
		STORE(modules->modules[i]->epoch, last_epoch);
	if (image.generation != reply->generation)
		STORE(image.children_are_current, false);
	image.takes_additions = reply->features & ATTACH_FEATURE_ADDITIONS;
	image.additions = NULL;
	image.cgroup_digest = reply->cgroup_digest;
	STORE(image.generation, reply->generation);
	if (!image.first_epoch)
		STORE(image.first_epoch, last_epoch);
	/* Last, because in a child these two keep events away from the parent's pointers. */
	STORE(image.epoch, last_epoch);
	if (!tally_pages.cpu_limit)
		STORE(tally_pages.cpu_limit, cpu_limit);
}

static int apply(const struct exchange *exchange)
{
	const struct reply *reply = &exchange->reply;
	const struct frame_fds *fds = exchange->fds;
	size_t next_fd = 1;
	int err = map_segments(reply, fds, &next_fd);

	if (err)
		return err;

	struct plan *plan = plan_store_find(&image.plans, reply, &image.mappings);
	bool keeps_pairs = plan && plan->has_pairs;

	if (!keeps_pairs)
		pair_tables_unmark(&image.pair_tables);
	if (!plan)
		err = plan_build(&plan, reply, &image.mappings, plan_store_allocate);
	if (err)
		return err;
	plan_store_use(&image.plans, plan);
	err = map_generation(reply, fds);
	if (err)
		return err;
	stranded_prepare(exchange->modules, reply->stranded_file,
			 next_fd < fds->count ? fds->fds[next_fd] : -1);
	publish(plan, reply, exchange->modules);
	if (!keeps_pairs)
		pair_tables_free_unwanted(&image.pair_tables);
	retire_segments(reply);
	retired_collect(&image.retired, reply->cpu_count);
	return 0;
}

/* The daemon has gone for good, and its groups with it. */
static void drop_plan(void)
{
	STORE(image.epoch, 0);
	STORE(image.first_epoch, 0);
	while (image.mappings.count)
		mappings_retire(&image.mappings, &image.mappings.entries[0]);
}

static int next_retry_delay(int err)
{
	int first = err == -ETIMEDOUT ? RETRY_AFTER_TIMEOUT_FIRST_MS : RETRY_FIRST_MS;
	int longest = err == -ETIMEDOUT ? RETRY_AFTER_TIMEOUT_LONGEST_MS : RETRY_LONGEST_MS;
	int doubled = image.retry_delay_ms * 2;

	if (doubled < first)
		return first;
	return doubled < longest ? doubled : longest;
}

/* While a daemon keeps our generation, a missing socket is our trouble, as in a sandbox. */
static bool means_no_daemon(int err, uint64_t generation)
{
	return (err == -ENOENT || err == -ENOTDIR) && generation <= GENERATION_CLOSED;
}

static void note_outcome(int err, uint64_t generation)
{
	bool no_daemon = means_no_daemon(err, generation);

	image.retry_delay_ms = err && !no_daemon ? next_retry_delay(err) : 0;
	STORE(image.no_daemon, no_daemon);
	STORE(image.failed_generation, generation);
	STORE(image.failed_second, no_daemon ? host_time(NULL) : 0);
	STORE(image.retry_at,
	      image.retry_delay_ms ? host_milliseconds() + image.retry_delay_ms : 0);
}

static int run_with_modules(struct exchange *exchange)
{
	if (!image.token)
		begin_image(exchange->modules);

	if (exchange->report_only)
		return exchange_run(exchange);

	int err = -EAGAIN;

	for (int round = 0; err == -EAGAIN && round < 2; round++) {
		err = exchange_run(exchange) ?: apply(exchange);
		frame_close_fds(exchange->fds);
	}
	if (!err) {
		missed_file_close(exchange->modules);
	} else if (!means_no_daemon(err, LOAD(tally_pages.generation))) {
		exchange_bring_missed_file(exchange, err);
	}
	return err;
}

static int run_exchange(struct exchange *exchange)
{
	struct scratch scratch = { 0 };
	struct module_list modules;

	exchange->scratch = &scratch;
	exchange->modules = &modules;

	int err = modules_list(&modules, exchange->wanted, &scratch) ?: run_with_modules(exchange);

	scratch_release(&scratch);
	exchange->scratch = NULL;
	exchange->modules = NULL;
	return err;
}

static int apply_addition(const struct exchange *exchange)
{
	const struct module_list *modules = exchange->modules;
	const struct reply *reply = &exchange->reply;
	struct plan *plan;

	if (reply->generation != image.generation ||
	    map_segments(reply, exchange->fds, &(size_t){ 1 }) ||
	    plan_build(&plan, reply, &image.mappings, plan_store_allocate_addition))
		return -EAGAIN;
	plan_install(plan, modules, reply->generation);
	for (size_t i = 0; i < modules->count; i++)
		STORE(modules->modules[i]->epoch, image.epoch);
	retire_segments(reply);
	return 0;
}

/* Attaches only the events that were defined since the last time. -EAGAIN if that will not do. */
static int attach_additions(struct exchange *whole)
{
	struct tally_module *wanted = whole->wanted;
	struct scratch scratch = { 0 };
	struct module_list modules;
	struct exchange exchange = { &scratch, &modules, whole->waiting_site, .is_addition = true,
				     .fds = whole->fds };

	if (!wanted || !image.epoch || !image.takes_additions || image.retry_delay_ms ||
	    image.generation != LOAD(tally_pages.generation))
		return -EAGAIN;

	int err = modules_list_additions(&modules, image.epoch, wanted, &scratch)
			  ?: exchange_run(&exchange)
			  ?: apply_addition(&exchange);

	frame_close_fds(exchange.fds);
	scratch_release(&scratch);
	whole->abandoned = exchange.abandoned;
	return err && !exchange.abandoned ? -EAGAIN : err;
}

static int attach(struct exchange *exchange)
{
	uint64_t generation = LOAD(tally_pages.generation);
	int added = attach_additions(exchange);

	if (added != -EAGAIN) {
		note_outcome(added, generation);
		return added;
	}
	if (generation == GENERATION_CLOSED)
		drop_plan();
	bool ran_without_plan = LOAD(image.ran_without_plan);
	int err = run_exchange(exchange);

	note_outcome(err, generation);
	/* With no daemon, the events that follow do not come by here. */
	if (err ? image.no_daemon : ran_without_plan)
		STORE(image.ran_without_plan, err != 0);
	if (!err)
		image.gauges = exchange->reply.gauges;
	image.shares_gauges |= err == -EMFILE || err == -ENOMEM;
	return err;
}

static __attribute__((noinline)) int attach_or_report(void *argument)
{
	struct exchange *exchange = argument;
	struct frame_fds fds = { 0 };

	exchange->fds = &fds;

	int err = exchange->report_only ? run_exchange(exchange) : attach(exchange);

	exchange->fds = NULL;
	return err;
}

/* Every exchange begins here. */
static int call_daemon(struct exchange *exchange)
{
	return stack_call_with_room(attach_or_report, exchange);
}

bool attach_is_due(void)
{
	if (image_is_frozen() || attach_is_pointless())
		return false;
	return LOAD(image.failed_generation) != LOAD(tally_pages.generation) ||
	       host_milliseconds() >= LOAD(image.retry_at);
}

static void note_missed(const struct tally_site *site, const struct tally_module *module)
{
	if (LOAD(image.missed.file) || !stranded_add(site, attach_has_plan(module), 1))
		missed_add(site, 1);
}

bool attach_for_event(const struct tally_site *site, struct tally_module *module)
{
	struct image_lock lock;
	bool attached = false;
	bool reported = false;

	if (attach_is_due() && image_lock(&lock)) {
		attached = attach_is_current(module);
		if (!attached && attach_is_due()) {
			struct exchange exchange = { .waiting_site = site, .wanted = module };

			attached = call_daemon(&exchange) == 0;
			reported = exchange.abandoned;
		}
		image_unlock(&lock);
		if (attached)
			children_catch_up();
	} else if (LOAD(image.no_daemon) || image_is_locked_by_caller()) {
		/* The second is a call of the library's own, to an interposed function. */
		return false;
	}
	/* Another thread's attach may have ended since the caller looked. */
	if (!attached && !reported && !LOAD(image.no_daemon) && !attach_is_current(module))
		note_missed(site, module);
	if (attach_has_plan(module))
		return true;
	STORE(image.ran_without_plan, true);
	return false;
}

void attach_for_module(struct tally_module *module)
{
	struct image_lock lock;

	if (!attach_is_due() || !image_lock(&lock))
		return;
	if (!attach_is_current(module) && attach_is_due())
		call_daemon(&(struct exchange){ .wanted = module });
	image_unlock(&lock);
}

/* Other threads that run short wait at the lock, and so have the same answer to go by. */
void attach_for_room(uint64_t group_id, struct segment_control *control, uint32_t epoch)
{
	struct image_lock lock;

	if (!image_lock_in_event(&lock))
		return;

	struct mapping *mapping = mappings_find(&image.mappings, group_id);
	bool is_answered = !mapping || mapping->asked_epoch == epoch + 1 ||
			   LOAD(control->asked_epoch) == epoch + 1;

	/* A thread that was held up may come with an epoch that is over. */
	if (LOAD(control->epoch) == epoch &&
	    (is_answered ||
	     (attach_is_due() && !call_daemon(&(struct exchange){ .short_group = group_id })))) {
		STORE(control->asked_epoch, epoch + 1);
		mapping = mappings_find(&image.mappings, group_id);
		if (mapping)
			mapping->asked_epoch = epoch + 1;
	}
	image_unlock(&lock);
}

bool attach_for_descriptors(void)
{
	return attach_is_due() && !call_daemon(&(struct exchange){ 0 });
}

void attach_report_growth(uint64_t group_id)
{
	struct image_lock lock;

	if (!attach_is_due() || !image_lock_in_event(&lock))
		return;
	call_daemon(&(struct exchange){ .report_only = true, .grown_group = group_id });
	image_unlock(&lock);
}

void attach_report_stale(uint32_t contexts)
{
	struct image_lock lock;

	if (image_is_frozen() || !image_lock_in_event(&lock))
		return;
	image.stale_contexts |= contexts;
	if (attach_is_due())
		call_daemon(&(struct exchange){ .report_only = true });
	image_unlock(&lock);
}

/* A private page with the plan's generation in it, which nothing will change. */
static void stop_generation(void)
{
	if (mmap(&tally_pages.generation, getpagesize(), PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
		STORE(tally_pages.generation, image.epoch ? image.generation : GENERATION_CLOSED);
}

/* A frozen process may not be allowed to ask for its ID, and its children have its image. */
static void mark_original(void)
{
	bool *mark = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	if (mark == MAP_FAILED || madvise(mark, getpagesize(), MADV_WIPEONFORK) < 0)
		return;
	*mark = true;
	image.is_original = mark;
}

static int attach_now(bool freeze)
{
	struct exchange exchange = { .is_freezing = freeze };
	struct image_lock lock;

	if (image_is_frozen())
		return freeze ? 0 : -EPERM;
	if (!image_lock(&lock))
		return -EDEADLK;
	image.shares_gauges |= freeze;

	int err = image_is_frozen() ? -EPERM : call_daemon(&exchange);

	if (freeze && !image_is_frozen()) {
		stop_generation();
		if (image.notes_exit)
			mark_original();
		mappings_extend_fully(&image.mappings);
		series_cache_extend_fully();
		mappings_share_with_children(&image.mappings);
		plan_store_share_with_children(&image.plans);
		if (image.missed.file)
			madvise(image.missed.file, image.missed.size, MADV_DOFORK);
		image_freeze();
	}
	image_unlock(&lock);
	return err;
}

int tally_attach(void)
{
	int err = attach_now(false);

	children_catch_up();
	return err;
}

int tally_freeze(void)
{
	return attach_now(true);
}

/* At dlclose() and at exit, where other threads and later destructors may go on emitting. */
void tally_module_close(struct tally_module *module)
{
	struct image_lock lock;

	if (image_is_in_use() && !image_is_frozen())
		context_check_cache();
	if (!module_remove(module) || !image_is_in_use() || image_is_frozen() || !image_lock(&lock))
		return;
	/* The daemon may not see a move otherwise, once the process has been reaped. */
	if (image.cgroup_digest && image.cgroup_digest != place_cgroup_digest() && attach_is_due())
		call_daemon(&(struct exchange){ .wanted = module });
	if (missed_in_module(module) || stranded_in_module(module) || image.stale_contexts)
		call_daemon(&(struct exchange){ .report_only = true, .wanted = module });
	for (const struct tally_site *site = module->begin; site < module->end; site++) {
		if (state_of(site)->binding) {
			STORE(*stamp_of(site), STALE_STAMP);
			STORE(state_of(site)->cell, NO_CELL);
		}
	}
	image_unlock(&lock);
}

/* The library is never unloaded, so this runs only at exit(). */
__attribute__((destructor)) static void note_exit(void)
{
	bool is_frozen = image_is_frozen();
	struct image_lock lock;

	if (!image_is_in_use() || !image.notes_exit ||
	    !(is_frozen ? image.is_original && *image.is_original : image_lock(&lock)))
		return;
	for (size_t i = 0; i < image.mappings.count; i++) {
		struct cells cells = mapping_cells(&image.mappings.entries[i], SEGMENT_EXIT_SLOT);

		if (image.mappings.entries[i].notes_exit)
			add(&cells, 0, 1);
	}
	if (!is_frozen)
		image_unlock(&lock);
}
