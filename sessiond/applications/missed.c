#include "sessiond/applications/missed.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/scoped.h"
#include "proto/missed-file.h"
#include "sessiond/applications/reaper.h"
#include "sessiond/model/defaults.h"
#include "sessiond/model/plan.h"
#include "sessiond/model/trigger.h"

/* Whose events went uncounted, because their process could not attach. */
struct miss {
	const struct program *program;
	bool had_plan;
	bool is_for_quota;

	/* With a plan, the process went on counting in the channels of these groups. */
	const uint64_t *group_ids;
	size_t group_count;

	bool is_in_doubt; /* whether the current rule's scope has the process */
	struct allowance allowance;
};

struct open_file {
	struct cds_list_head link;
	struct program *program;
	struct missed_file *memory;
	size_t size;
	struct receipt receipt;
	int pidfd;
	uv_poll_t death;

	bool is_for_quota;
	size_t group_count;
	uint64_t group_ids[];
};

static enum drop_reason reason_in(struct miss *miss, const struct channel *channel)
{
	if (miss->is_in_doubt)
		return DROP_UNCERTAIN_SCOPE;
	if (!miss->is_for_quota)
		return miss->had_plan ? DROP_OUTDATED_RULES : DROP_FAILED_ATTACH;
	for (size_t i = 0; i < miss->group_count && !allowance_spend(&miss->allowance, 1); i++) {
		const struct source *source =
			registry_find_source(miss->program->registry, miss->group_ids[i]);

		if (source && source->channel == channel && miss->had_plan)
			return DROP_OUTDATED_RULES;
	}
	return DROP_QUOTA;
}

/* An old plan goes on counting in a stopped session, which should be told. */
static void count_in(struct miss *miss, struct channel *channel, uint64_t mark, uint64_t count)
{
	if (!channel || channel->mark == mark || !(channel->session->started || miss->had_plan))
		return;
	channel->mark = mark;
	channel_touch(channel);
	channel->drops[reason_in(miss, channel)] += count;
}

/* As drops, once in each channel that has a rule for that site, whatever its filter would say. */
static void count_under_mark(struct miss *miss, uint32_t site, uint64_t mark, uint64_t count)
{
	const struct program *program = miss->program;
	struct registry *registry = program->registry;
	const struct trigger *trigger;
	struct declared declared;
	struct fault fault;

	if (site >= program->site_count)
		return;
	if (program->sites[site].declaration &&
	    !declared_read(&declared, &program->sites[site], &fault))
		count_in(miss, default_channel(program, &declared.action), mark, count);
	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		if (allowance_spend(&miss->allowance, rule_cost(&trigger->condition.rule)))
			return;

		bool is_in_doubt = trigger_may_count_program(trigger, program);

		if (!(is_in_doubt || trigger_counts_program(trigger, program)) ||
		    !rule_matches_site(&trigger->condition.rule, &program->sites[site]))
			continue;
		miss->is_in_doubt = is_in_doubt;
		for_each_action (action, trigger)
			count_in(miss, trigger_find_channel(trigger, &action->target), mark, count);
		miss->is_in_doubt = false;
	}
}

static void count_missed(struct miss *miss, uint32_t site, uint64_t count)
{
	count_under_mark(miss, site, registry_next_id(miss->program->registry), count);
}

void missed_note_request(const struct program *program, const Attach__Request *request,
			 bool is_rejected)
{
	if (!request->n_missed_sites && !is_rejected)
		return;

	struct miss miss = {
		.program = program,
		.is_for_quota = request->over_quota,
		.group_ids = request->mapped_groups,
		.group_count = request->n_mapped_groups,
		.allowance = allowance_begin(program->account),
	};

	for (size_t i = 0; i < request->n_missed_sites; i++) {
		miss.had_plan = i < request->n_missed_had_plan && request->missed_had_plan[i];
		count_missed(&miss, request->missed_sites[i], request->missed_counts[i]);
	}
	miss.is_for_quota = true;
	if (is_rejected && request->waiting_site)
		count_missed(&miss, request->waiting_site - 1, 1);
}

void missed_note_event(const struct program *program, uint32_t site, bool had_plan)
{
	count_missed(&(struct miss){ .program = program,
				     .had_plan = had_plan,
				     .allowance = allowance_begin(program->account) },
		     site, 1);
}

void missed_note_unknown(const struct program *program, enum drop_reason reason, uint64_t count)
{
	uint64_t mark = registry_next_id(program->registry);
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &program->registry->triggers, link) {
		for_each_action (action, trigger) {
			struct channel *channel =
				trigger_counts_program(trigger, program)
					? trigger_find_started_channel(trigger, &action->target)
					: NULL;

			if (!channel || channel->mark == mark)
				continue;
			channel->mark = mark;
			channel_touch(channel);
			channel->drops[reason] += count;
		}
	}
}

void missed_note_stranded(const struct program *program, struct stranded_file *file)
{
	struct miss miss = { .program = program, .allowance = allowance_begin(program->account) };
	uint64_t others = __atomic_exchange_n(&file->of_other_sites, 0, __ATOMIC_SEQ_CST);

	if (others)
		missed_note_unknown(program, DROP_FAILED_ATTACH, others);
	for (size_t i = 0; i < 2 * program->site_count; i++) {
		uint64_t *count = &file->counts[i / 2][i % 2];

		miss.had_plan = i % 2;
		if (__atomic_load_n(count, __ATOMIC_RELAXED))
			count_missed(&miss, i / 2, __atomic_exchange_n(count, 0, __ATOMIC_SEQ_CST));
	}
}

static void collect(const struct open_file *file)
{
	struct miss miss = { .program = file->program,
			     .is_for_quota = file->is_for_quota,
			     .group_ids = file->group_ids,
			     .group_count = file->group_count,
			     .allowance = allowance_begin(file->program->account) };

	for (size_t i = 0; i < 2 * file->program->site_count; i++) {
		uint64_t *count = &file->memory->counts[i / 2][i % 2];

		miss.had_plan = i % 2;
		if (__atomic_load_n(count, __ATOMIC_RELAXED))
			count_missed(&miss, i / 2, __atomic_exchange_n(count, 0, __ATOMIC_SEQ_CST));
	}
}

static void on_handle_closed(uv_handle_t *handle)
{
	free(handle->data);
}

/* They may be of any declared sites, also of those that were defined after the file was made. */
static void collect_kept(const struct open_file *file)
{
	const struct program *program = file->program;
	struct miss miss = { .program = program,
			     .is_for_quota = file->is_for_quota,
			     .allowance = allowance_begin(program->account) };
	uint64_t count = __atomic_load_n(&file->memory->kept, __ATOMIC_RELAXED);
	const struct session *session = count ? default_session(program) : NULL;
	uint64_t mark = registry_next_id(program->registry);

	if (session)
		count_in(&miss, channel_find(session, CHANNEL_USER, DEFAULT_CHANNEL), mark, count);
	for (uint32_t i = 0; count && i < program->site_count; i++)
		if (program->sites[i].declaration)
			count_under_mark(&miss, i, mark, count);
}

static void finish(struct open_file *file)
{
	collect(file);
	if (!__atomic_load_n(&file->memory->is_closed, __ATOMIC_ACQUIRE))
		collect_kept(file);
	munmap(file->memory, file->size);
	program_put(file->program);
	quota_refund(&file->receipt);
	cds_list_del(&file->link);
	if (file->death.data) {
		uv_close((uv_handle_t *)&file->death, on_handle_closed);
		close(file->pidfd);
	} else {
		auto_close(&file->pidfd);
		free(file);
	}
}

static void on_death(uv_poll_t *poll, int status, int events)
{
	(void)status;
	(void)events;
	finish(poll->data);
}

/* Only plain shared memory that can neither shrink nor be punched is sure not to fault or stall. */
static struct missed_file *map(int fd, size_t size)
{
	struct statfs system;
	struct stat state;

	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0 || fstatfs(fd, &system) < 0 ||
	    system.f_type != TMPFS_MAGIC || fstat(fd, &state) < 0 ||
	    (uint64_t)state.st_size != size)
		return NULL;

	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return NULL;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE) == 0)
		return memory;
	munmap(memory, size);
	return NULL;
}

static void finish_closed(struct cds_list_head *files)
{
	struct open_file *file;
	struct open_file *next;

	cds_list_for_each_entry_safe (file, next, files, link)
		if (__atomic_load_n(&file->memory->is_closed, __ATOMIC_ACQUIRE))
			finish(file);
}

/* A file is charged as a connection, and files must leave their user room to attach. */
static bool has_room(struct account *account)
{
	return 2 * account->used[RESOURCE_ATTACH_CONNECTIONS] <
	       account_limit(account, RESOURCE_ATTACH_CONNECTIONS);
}

void missed_files_add(struct cds_list_head *files, const struct peer *peer, struct program *program,
		      const Attach__Request *request, int fd)
{
	size_t group_count = MIN(request->n_mapped_groups, FRAME_MAX_FDS);
	size_t size = sizeof(struct missed_file) + program->site_count * 2 * sizeof(uint64_t);
	struct open_file *file = calloc(1, sizeof(*file) + group_count * sizeof(uint64_t));

	finish_closed(files);
	if (!file || !(file->memory = map(fd, size))) {
		free(file);
		return;
	}
	file->size = size;
	file->program = program;
	program->user_count++;
	file->is_for_quota = request->over_quota;
	for (; file->group_count < group_count; file->group_count++)
		file->group_ids[file->group_count] = request->mapped_groups[file->group_count];
	cds_list_add_tail(&file->link, files);
	file->pidfd = has_room(peer->account) ? peer_open_pidfd(peer, false) : -1;
	if (file->pidfd < 0 ||
	    quota_charge(&file->receipt, peer->account, RESOURCE_ATTACH_CONNECTIONS, 1) ||
	    uv_poll_init(peer->connection.poll.loop, &file->death, file->pidfd)) {
		finish(file);
		return;
	}
	file->death.data = file;
	uv_poll_start(&file->death, UV_READABLE, on_death);
}

void missed_files_collect(struct cds_list_head *files)
{
	struct open_file *file;

	finish_closed(files);
	cds_list_for_each_entry (file, files, link)
		collect(file);
}

void missed_files_close(struct cds_list_head *files)
{
	struct open_file *file;
	struct open_file *next;

	cds_list_for_each_entry_safe (file, next, files, link)
		finish(file);
}
