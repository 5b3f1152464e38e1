#include "sessiond/model/process.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/read-file.h"
#include "base/scoped.h"
#include "base/tree-number.h"
#include "proto/task-log.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/group.h"
#include "sessiond/model/registry.h"

/* In /proc/PID/stat, counted from the field after the name. */
#define PARENT_FIELD 2
#define SESSION_FIELD 4
#define START_TIME_FIELD 20

#define MOST_ANCESTORS 64

int process_compare(const void *left, const void *right)
{
	const struct process *a = left;
	const struct process *b = right;

	return a->pid || b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->token, b->token);
}

struct process *process_find(const struct registry *registry, pid_t pid, uint64_t token)
{
	return index_find(&registry->process_index,
			  &(struct process){ .pid = pid, .token = token });
}

/* The descriptor is its pidfd. */
static void charge(struct process *process, struct account *account)
{
	quota_force(&process->receipt, account, RESOURCE_PROCESSES, 1);
	quota_force(&process->descriptor_receipt, account, RESOURCE_DESCRIPTORS, 1);
	quota_force(&process->journal_receipt, account, RESOURCE_JOURNAL, JOURNAL_BYTES_PER_OBJECT);
}

static void refund(struct process *process)
{
	quota_refund(&process->receipt);
	quota_refund(&process->descriptor_receipt);
	quota_refund(&process->journal_receipt);
}

int process_create(struct program *program, pid_t pid, uint64_t token, struct process **out)
{
	if (quota_check(program->account, RESOURCE_PROCESSES, 1) ||
	    quota_check(program->account, RESOURCE_DESCRIPTORS, 1) ||
	    quota_check(program->account, RESOURCE_JOURNAL, JOURNAL_BYTES_PER_OBJECT))
		return -EDQUOT;

	struct process *process = malloc(sizeof(*process));

	if (!process)
		return -ENOMEM;
	*process = (struct process){ .pid = pid, .token = token, .program = program, .pidfd = -1 };
	process->id = registry_next_id(program->registry);
	process->placed_at = program->registry->quotas.waived ? 0 : process->id;
	(void)task_log_take_moves(program->registry->task_log, pid);
	if (!index_add(&program->registry->process_index, process)) {
		free(process);
		return -ENOMEM;
	}
	program->user_count++;
	program->process_count++;
	charge(process, program->account);
	process->has_one_user = !program->registry->quotas.waived;
	CDS_INIT_LIST_HEAD(&process->groups);
	cds_list_add_tail(&process->link, &program->registry->processes);
	*out = process;
	return 0;
}

int process_add_program(struct process *process, struct program *program)
{
	if (!array_append(&process->additions, program))
		return -ENOMEM;
	program->user_count++;
	program->process_count++;
	return 0;
}

static void drop_additions(struct process *process)
{
	array_for_each (program, &process->additions) {
		(*program)->process_count--;
		program_put(*program);
	}
	free(process->additions.items);
	process->additions = (__typeof__(process->additions)){ 0 };
}

void process_set_program(struct process *process, struct program *program)
{
	process->has_one_user &= program->uid == process->program->uid;
	refund(process);
	charge(process, program->account);
	program->user_count++;
	program->process_count++;
	process->program->process_count--;
	program_put(process->program);
	process->program = program;
	drop_additions(process);
}

void process_set_name(struct process *process, const void *name, size_t length)
{
	struct group *group;

	memset(process->name, 0, sizeof(process->name));
	if (length)
		memcpy(process->name, name,
		       length < CONTEXT_PROCNAME_SIZE ? length : CONTEXT_PROCNAME_SIZE);
	cds_list_for_each_entry (group, &process->groups, process_link)
		memcpy(group->owner_name, process->name, sizeof(group->owner_name));
}

/* The first version of struct pidfd_info, which older headers lack. */
struct pidfd_facts {
	uint64_t mask;
	uint64_t cgroup_id;
	uint32_t others[12];
};

#define FACT_CGROUP_ID 4
#define FACT_EXIT 8

uint64_t process_cgroup_id(const struct process *process)
{
	struct pidfd_facts facts = { .mask = FACT_CGROUP_ID | FACT_EXIT };

	return ioctl(process->pidfd, _IOWR(0xff, 11, struct pidfd_facts), &facts) == 0 &&
			       facts.mask & FACT_CGROUP_ID
		       ? facts.cgroup_id
		       : 0;
}

void process_free(struct process *process)
{
	struct group *group;
	struct group *next;

	cds_list_for_each_entry_safe (group, next, &process->groups, process_link)
		group_end(group);
	index_remove(&process->program->registry->process_index, process);
	cds_list_del(&process->link);
	refund(process);
	process->program->process_count--;
	program_put(process->program);
	drop_additions(process);
	auto_close(&process->pidfd);
	free(process->gauges.list.items);
	free(process);
}

bool process_read_status(pid_t pid, struct process_status *status)
{
	uint64_t numbers[START_TIME_FIELD + 1] = { 0 };
	char text[1024];

	read_short_file(text, sizeof(text), "/proc/%d/stat", pid);

	const char *field = strrchr(text, ')');
	bool is_zombie = field && strncmp(field, ") Z", 3) == 0;

	for (int i = 1; field && i <= START_TIME_FIELD; i++) {
		field = strchr(field + 1, ' ');
		numbers[i] = field ? strtoull(field, NULL, 10) : 0;
	}
	*status = (struct process_status){ pid, (pid_t)numbers[PARENT_FIELD],
					   (pid_t)numbers[SESSION_FIELD], numbers[START_TIME_FIELD],
					   is_zombie };
	return field;
}

uint64_t process_start_time(uint32_t pid)
{
	struct process_status status;

	return process_read_status((pid_t)pid, &status) ? status.started_at : 0;
}

bool pid_is_reused(uint32_t pid, uint64_t started_at)
{
	uint64_t now_started_at = started_at ? process_start_time(pid) : 0;

	return now_started_at && now_started_at != started_at;
}

pid_t process_find_master(uint64_t tree, pid_t member)
{
	struct process_status status = { .parent = member };
	pid_t master = 0;

	if (tree_began_at(tree, process_start_time(tree_master_pid(tree))))
		return tree_master_pid(tree);
	/* In a container it has another PID. */
	for (int i = 0; i < MOST_ANCESTORS && process_read_status(status.parent, &status); i++) {
		if (tree_began_at(tree, status.started_at))
			master = status.pid;
		else if (master)
			break;
	}
	return master;
}
