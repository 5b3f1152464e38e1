#include "sessiond/control/quota.h"

#include <errno.h>

#include "proto/message.h"

static bool is_listed(const struct account *account, enum resource resource, bool only_used)
{
	if (account == &account->quotas->total && !resource_is_held(resource))
		return false;
	return !only_used || account->used[resource] || account->refusals[resource];
}

static int add_account(Rpc__Health *health, struct arena *arena, struct account *account,
		       bool only_used)
{
	quota_age_rule_changes(account);
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		if (!is_listed(account, resource, only_used))
			continue;

		Rpc__Quota *quota = wire_new(arena, &rpc__quota__descriptor);

		if (!quota)
			return -ENOMEM;
		quota->name = wire_string(resource_name(resource));
		quota->unit = wire_string(resource_unit(resource));
		quota->scope = (Rpc__QuotaScope)account_scope(account);
		quota->uid = account_scope(account) == SCOPE_USER ? account->realm : 0;
		quota->used = account->used[resource];
		quota->limit = account_limit(account, resource);
		quota->refusals = account->refusals[resource];
		health->quotas[health->n_quotas++] = quota;
	}
	return 0;
}

int wire_quotas(Rpc__Health *health, struct arena *arena, struct account *viewer)
{
	struct quotas *quotas = viewer->quotas;
	bool sees_all = account_is_administrators(viewer);
	size_t account_count = 2;
	struct account *account;

	if (sees_all)
		cds_list_for_each_entry (account, &quotas->accounts, link)
			account_count++;
	health->quotas = arena_new(arena, Rpc__Quota *, account_count * RESOURCE_COUNT);
	if (!health->quotas || add_account(health, arena, viewer, false))
		return -ENOMEM;
	if (!sees_all)
		return 0;

	int err = add_account(health, arena, &quotas->total, false);

	cds_list_for_each_entry (account, &quotas->accounts, link)
		if (!err)
			err = add_account(health, arena, account, true);
	return err;
}
