#include "sessiond/model/quota.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"

#define MILLISECONDS_PER_MINUTE 60000
#define MATCHES_PER_CHECK 64

static void account_init(struct account *account, struct quotas *quotas, realm_t realm)
{
	*account = (struct account){ .realm = realm, .quotas = quotas };
	CDS_INIT_LIST_HEAD(&account->unused_programs);
	CDS_INIT_LIST_HEAD(&account->segments);
	CDS_INIT_LIST_HEAD(&account->subscribers);
	CDS_INIT_LIST_HEAD(&account->waiting);
	CDS_INIT_LIST_HEAD(&account->waiting_link);
}

void quotas_init(struct quotas *quotas)
{
	*quotas = (struct quotas){ .by_realm.compare = array_compare_uint32, .own_uid = geteuid() };
	limits_init(&quotas->limits, UINT64_MAX, UINT64_MAX);
	CDS_INIT_LIST_HEAD(&quotas->accounts);
	account_init(&quotas->administrators, quotas, REALM_ADMINISTRATORS);
	account_init(&quotas->total, quotas, 0);
}

void quotas_destroy(struct quotas *quotas)
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		assert(resource == RESOURCE_RULE_CHANGES ||
		       (!quotas->administrators.used[resource] && !quotas->total.used[resource]));
	index_destroy(&quotas->by_realm, free);
}

struct account *account_get(struct quotas *quotas, realm_t realm)
{
	if (realm == REALM_ADMINISTRATORS)
		return &quotas->administrators;

	struct account *account = index_find(&quotas->by_realm, &realm);

	if (account)
		return account;
	account = malloc(sizeof(*account));
	if (!account)
		return NULL;
	account_init(account, quotas, realm);
	if (!index_add(&quotas->by_realm, account)) {
		free(account);
		return NULL;
	}
	cds_list_add_tail(&account->link, &quotas->accounts);
	return account;
}

struct account *account_of_uid(struct quotas *quotas, uid_t uid)
{
	return account_get(quotas, uid == 0 || uid == quotas->own_uid ? REALM_ADMINISTRATORS : uid);
}

enum limit_scope account_scope(const struct account *account)
{
	if (account == &account->quotas->total)
		return SCOPE_TOTAL;
	return account_is_administrators(account) ? SCOPE_ADMIN : SCOPE_USER;
}

uint64_t account_limit(const struct account *account, enum resource resource)
{
	return account->quotas->limits.of[resource][account_scope(account)];
}

static int deny(struct account *account, struct denial denial)
{
	denial.account = account;
	account->quotas->denial = denial;
	account->refusals[denial.resource]++;
	account->quotas->total.refusals[denial.resource] += !account_is_administrators(account);
	return -EDQUOT;
}

int quota_deny(struct account *account, enum resource resource, uint64_t used, uint64_t wanted)
{
	return deny(account,
		    (struct denial){ NULL, resource, account_scope(account), used, wanted });
}

/* The last eighth is kept for those who hold little, so a few heavy users shut nobody out. */
static bool fits_total(const struct account *account, enum resource resource, uint64_t amount)
{
	const struct account *total = &account->quotas->total;
	uint64_t limit = account_limit(total, resource);
	bool holds_little = !account->used[resource] || account->used[resource] < limit / 64;

	return total->used[resource] + amount <= (holds_little ? limit : limit - limit / 8);
}

static bool find_obstacle(const struct account *account, struct denial *denial)
{
	const struct quotas *quotas = account->quotas;
	enum resource resource = denial->resource;
	uint64_t everybody = quotas->administrators.used[resource] + quotas->total.used[resource];

	if (quotas->waived || quotas->deferred)
		return false;
	denial->used = account->used[resource];
	if (denial->used + denial->wanted > account_limit(account, resource))
		denial->scope = account_scope(account);
	else if (!account_is_administrators(account) &&
		 !fits_total(account, resource, denial->wanted))
		denial->scope = SCOPE_TOTAL;
	else
		denial->scope = SCOPE_COUNT;
	if (resource == RESOURCE_DESCRIPTORS &&
	    everybody + denial->wanted > quotas->limits.descriptor_capacity) {
		denial->scope = SCOPE_COUNT;
		return true;
	}
	return denial->scope != SCOPE_COUNT;
}

bool quota_fits(const struct account *account, enum resource resource, uint64_t amount)
{
	return !find_obstacle(account, &(struct denial){ .resource = resource, .wanted = amount });
}

int quota_check(struct account *account, enum resource resource, uint64_t amount)
{
	struct denial denial = { .resource = resource, .wanted = amount };

	if (!account)
		return -ENOMEM;
	if (resource == RESOURCE_RULE_CHANGES)
		quota_age_rule_changes(account);
	return find_obstacle(account, &denial) ? deny(account, denial) : 0;
}

/* Modulo 2^64, so it also subtracts. */
static void book(struct account *account, enum resource resource, uint64_t amount)
{
	account->used[resource] += amount;
	if (!account_is_administrators(account))
		account->quotas->total.used[resource] += amount;
}

int quota_check_growth(struct account *account, enum resource resource, uint64_t before,
		       uint64_t after)
{
	uint64_t charged = account->used[resource] - before;

	book(account, resource, -charged);

	int err = quota_check(account, resource, after - before);

	book(account, resource, charged);
	return err;
}

void quota_force(struct receipt *receipt, struct account *account, enum resource resource,
		 uint64_t amount)
{
	assert(!receipt->amount || (receipt->account == account && receipt->resource == resource));
	book(account, resource, amount);
	*receipt = (struct receipt){ account, resource, receipt->amount + amount };
}

int quota_charge(struct receipt *receipt, struct account *account, enum resource resource,
		 uint64_t amount)
{
	int err = quota_check(account, resource, amount);

	if (!err)
		quota_force(receipt, account, resource, amount);
	return err;
}

void quota_refund(struct receipt *receipt)
{
	if (!receipt->amount)
		return;
	assert(receipt->account->used[receipt->resource] >= receipt->amount);
	book(receipt->account, receipt->resource, -receipt->amount);
	receipt->amount = 0;
}

static void age(struct account *account, uint64_t now)
{
	uint64_t *used = &account->used[RESOURCE_RULE_CHANGES];
	double aged = (double)(now - account->changes_aged_at) / MILLISECONDS_PER_MINUTE *
		      (double)account_limit(account, RESOURCE_RULE_CHANGES);

	if (*used && aged < 1)
		return;
	*used -= aged < (double)*used ? (uint64_t)aged : *used;
	account->changes_aged_at = now;
}

void quota_age_rule_changes(struct account *account)
{
	uint64_t now = clock_now(CLOCK_MONOTONIC) / NS_PER_MS;

	age(account, now);
	age(&account->quotas->total, now);
}

void quota_note_rule_change(struct account *account)
{
	quota_age_rule_changes(account);
	book(account, RESOURCE_RULE_CHANGES, !account->quotas->waived);
	account->rules_version++;
}

/* What the others hold is not this user's to know. */
static void describe_holder(const struct denial *denial, char *text, size_t size)
{
	if (denial->scope == SCOPE_TOTAL)
		snprintf(text, size, "all ordinary users together, who leave too little");
	else if (denial->scope == SCOPE_ADMIN)
		snprintf(text, size, "the administrators, who use %" PRIu64, denial->used);
	else
		snprintf(text, size, "user %u, who uses %" PRIu64, denial->account->realm,
			 denial->used);
}

static void describe(const struct quotas *quotas, const struct denial *denial,
		     struct refusal *refusal)
{
	const char *name = resource_name(denial->resource);
	uint64_t limit = quotas->limits.of[denial->resource][denial->scope];
	char holder[80];
	char remedy[80];

	describe_holder(denial, holder, sizeof(holder));
	if (denial->resource == RESOURCE_CHANNELS && denial->scope != SCOPE_TOTAL &&
	    limit == LIMIT_USER_CHANNELS_PER_REALM)
		snprintf(remedy, sizeof(remedy), "it cannot be raised further");
	else
		snprintf(remedy, sizeof(remedy), "raise it with tally-sessiond --limit=%s.%s=N",
			 limit_scope_name(denial->scope), name);
	refusal_set(refusal, REFUSAL_LIMIT,
		    "the limit '%s' is %" PRIu64 " %s for %s, and this needs %" PRIu64 "; %s", name,
		    limit, resource_unit(denial->resource), holder, denial->wanted, remedy);
}

bool quotas_explain(struct quotas *quotas, struct refusal *refusal)
{
	if (!quotas->denial.account)
		return false;
	if (quotas->denial.scope == SCOPE_COUNT)
		refusal_set(refusal, REFUSAL_LIMIT,
			    "the daemon is at its limit of descriptors; raise it with LimitNOFILE= "
			    "or ulimit -Hn");
	else
		describe(quotas, &quotas->denial, refusal);
	quotas->denial.account = NULL;
	return true;
}

struct allowance allowance_begin(struct account *account)
{
	return (struct allowance){ .account = account, .began_at = processor_time_now() };
}

int allowance_spend(struct allowance *allowance, uint64_t matches)
{
	if (allowance->is_spent)
		return -EDQUOT;
	allowance->unchecked += matches;
	if (allowance->unchecked < MATCHES_PER_CHECK || !allowance->account)
		return 0;
	allowance->unchecked = 0;

	/* Processor time takes a system call, so it is only read when the cheap clock has moved. */
	uint64_t tick = clock_now(CLOCK_MONOTONIC_COARSE);

	if (tick == allowance->tick)
		return 0;
	allowance->tick = tick;

	uint64_t spent = (processor_time_now() - allowance->began_at) / NS_PER_MS;

	if (spent < account_limit(allowance->account, RESOURCE_PLAN_TIME))
		return 0;
	allowance->is_spent = true;
	return quota_deny(allowance->account, RESOURCE_PLAN_TIME, spent, 1);
}
