/*
 * Quotas keep an account of how much of each limited resource each user holds. Whatever a user can
 * make the daemon keep has a receipt inside it: its constructor charges before it allocates, and
 * its destructor refunds.
 *
 * A charge that would pass a limit gives -EDQUOT and changes nothing. quotas_explain() then has the
 * words for it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <urcu/list.h>

#include "base/index.h"
#include "sessiond/model/limit.h"
#include "sessiond/model/user.h"

/* Nanoseconds of processor time, counted afresh in each period. */
struct time_used {
	uint64_t period;
	uint64_t spent;
};

static inline uint64_t time_used_in(struct time_used *used, uint64_t period)
{
	if (used->period != period)
		*used = (struct time_used){ .period = period };
	return used->spent;
}

/* One for each realm that has been seen. It stays, so that hanging up resets no rate. */
struct account {
	realm_t realm; /* first, for the index */
	struct quotas *quotas;
	struct cds_list_head link;
	uint64_t used[RESOURCE_COUNT];
	uint64_t refusals[RESOURCE_COUNT];
	uint64_t changes_aged_at;

	/* By user, so that nobody's work or memory depends on what another has. */
	uint64_t rules_version;
	struct cds_list_head unused_programs; /* oldest first */
	size_t unused_program_count;
	struct cds_list_head segments; /* the one measured longest ago first */
	struct cds_list_head subscribers;

	struct time_used planning; /* in one round of planning */
	struct time_used firing;   /* on firings, in one turn of the loop */
	struct time_used requests; /* on requests, likewise */

	/* For struct scheduler: its peers whose requests wait, and for how long they have to. */
	struct cds_list_head waiting;
	struct cds_list_head waiting_link;
	uint64_t throttled_until;
};

struct denial {
	const struct account *account; /* NULL for none */
	enum resource resource;
	enum limit_scope scope; /* SCOPE_COUNT for the daemon's own descriptor limit */
	uint64_t used;
	uint64_t wanted;
};

struct quotas {
	struct limits limits;
	struct account administrators;
	struct account total; /* the sums of the ordinary users' */
	struct cds_list_head accounts;
	struct index by_realm;
	uid_t own_uid;

	/* Nothing is refused while state that was once acknowledged is being restored. */
	bool waived;

	/* Nor while a transaction runs, which checks its end result. */
	bool deferred;

	struct denial denial;
};

/* Zero is empty. */
struct receipt {
	struct account *account;
	enum resource resource;
	uint64_t amount;
};

/* With the limits of a machine that has no end of descriptors and memory. */
void quotas_init(struct quotas *quotas);

/* Asserts that everything has been refunded. */
void quotas_destroy(struct quotas *quotas);

/* NULL if memory runs out. The second is who pays for the processes of @uid. */
struct account *account_get(struct quotas *quotas, realm_t realm);
struct account *account_of_uid(struct quotas *quotas, uid_t uid);

static inline bool account_is_administrators(const struct account *account)
{
	return account->realm == REALM_ADMINISTRATORS;
}

enum limit_scope account_scope(const struct account *account);
uint64_t account_limit(const struct account *account, enum resource resource);

/*
 * Whether @amount more would be granted. The second also notes a denial; it and the next give
 * -ENOMEM for a NULL @account.
 */
bool quota_fits(const struct account *account, enum resource resource, uint64_t amount);
int quota_check(struct account *account, enum resource resource, uint64_t amount);

/* Both add to @receipt. The second is for what is there already, or is too small to refuse. */
int quota_charge(struct receipt *receipt, struct account *account, enum resource resource,
		 uint64_t amount);
void quota_force(struct receipt *receipt, struct account *account, enum resource resource,
		 uint64_t amount);
void quota_refund(struct receipt *receipt);

/* Whether an account that has been charged already could have gone from @before to @after. */
int quota_check_growth(struct account *account, enum resource resource, uint64_t before,
		       uint64_t after);

/* Notes that @wanted on top of @used passes the account's own limit, and returns -EDQUOT. */
int quota_deny(struct account *account, enum resource resource, uint64_t used, uint64_t wanted);

/* Rule changes are never refunded, but age: a limit's worth of them in a minute. */
void quota_note_rule_change(struct account *account);
void quota_age_rule_changes(struct account *account);

/* Words the latest denial, once. False if there is none. */
bool quotas_explain(struct quotas *quotas, struct refusal *refusal);

/*
 * The processor time that one piece of work may take, when its size is a product of things that a
 * user chooses, such as triggers and sites. A busy machine does not use it up. Zero has no end.
 */
struct allowance {
	struct account *account;
	uint64_t began_at;
	uint64_t tick;
	uint64_t unchecked;
	bool is_spent;
};

/* Of the account's "plan-time", from now. */
struct allowance allowance_begin(struct account *account);

/* Before work as large as matching @matches patterns. -EDQUOT once the time is up. */
int allowance_spend(struct allowance *allowance, uint64_t matches);
