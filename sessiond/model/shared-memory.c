#include "sessiond/model/shared-memory.h"

#include <sys/stat.h>

#include "sessiond/model/group.h"

#define STAT_BLOCK_SIZE 512

/* More than one, so that measuring overtakes the making of groups. */
#define MEASURED_PER_NEW_GROUP 2

/* The page that its first event touches. */
#define FIRST_BYTES 4096

void shared_memory_measure(struct account *account, size_t count)
{
	if (count > account->used[RESOURCE_GROUPS])
		count = account->used[RESOURCE_GROUPS];
	while (count-- && !cds_list_empty(&account->segments)) {
		struct group *group =
			cds_list_first_entry(&account->segments, struct group, receipts.link);
		struct stat state;

		cds_list_del(&group->receipts.link);
		cds_list_add_tail(&group->receipts.link, &account->segments);
		if (fstat(group->segment_fd, &state) < 0)
			continue;

		uint64_t bytes = (uint64_t)state.st_blocks * STAT_BLOCK_SIZE;

		quota_refund(&group->receipts.memory);
		quota_force(&group->receipts.memory, account, RESOURCE_SHARED_MEMORY,
			    bytes > FIRST_BYTES ? bytes : FIRST_BYTES);
	}
}

int shared_memory_charge(struct group *group, struct account *account)
{
	struct group_receipts *receipts = &group->receipts;
	int err = quota_check(account, RESOURCE_GROUPS, 1);

	if (err)
		return err;
	shared_memory_measure(account, MEASURED_PER_NEW_GROUP);
	err = quota_charge(&receipts->descriptor, account, RESOURCE_DESCRIPTORS, 1);
	if (!err)
		err = quota_charge(&receipts->memory, account, RESOURCE_SHARED_MEMORY, FIRST_BYTES);
	if (!err)
		err = quota_charge(&receipts->journal, account, RESOURCE_JOURNAL,
				   JOURNAL_BYTES_PER_OBJECT);
	if (err)
		return err;
	quota_force(&receipts->group, account, RESOURCE_GROUPS, 1);
	cds_list_add_tail(&receipts->link, &account->segments);
	return 0;
}

void shared_memory_refund(struct group *group)
{
	if (group->receipts.group.amount)
		cds_list_del(&group->receipts.link);
	quota_refund(&group->receipts.group);
	quota_refund(&group->receipts.descriptor);
	quota_refund(&group->receipts.memory);
	quota_refund(&group->receipts.journal);
}

int shared_memory_check_channel(struct account *account, uint64_t key_count, uint32_t cpu_count)
{
	uint64_t bytes = key_count * cpu_count * sizeof(int64_t);

	if (account->quotas->waived || bytes <= account_limit(account, RESOURCE_SHARED_MEMORY))
		return 0;
	return quota_deny(account, RESOURCE_SHARED_MEMORY, account->used[RESOURCE_SHARED_MEMORY],
			  bytes);
}
