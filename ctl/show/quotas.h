/* The daemon's limits and their use, for status. */
#pragma once

#include "ctl/client/client.h"
#include "ctl/json/record.h"

/* As a table on stdout: all of them, or those that are half used or have refused something. */
void show_quotas(const struct tally_health *health, bool all);

void quotas_record(struct json_object *list, const struct tally_health *health);

const char *quota_scope_text(const struct tally_quota *quota);
