/*
 * What segments cost. They are sparse, and grow as applications write to them, so a group is
 * charged for its first page when it is made, and for what it is measured to hold from then on.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <urcu/list.h>

#include "sessiond/model/quota.h"

struct group;

/* Part of a group. The user whose processes write to it pays, whoever owns the channel. */
struct group_receipts {
	struct receipt group;
	struct receipt descriptor;
	struct receipt memory;
	struct receipt journal;
	struct cds_list_head link; /* in the account, once all are charged */
};

int shared_memory_charge(struct group *group, struct account *account);
void shared_memory_refund(struct group *group);

/* Of the @count groups that were measured longest ago, so the work does not grow with them. */
void shared_memory_measure(struct account *account, size_t count);

/* Whether one group with a value for every key and CPU would fit the account's limit. */
int shared_memory_check_channel(struct account *account, uint64_t key_count, uint32_t cpu_count);
