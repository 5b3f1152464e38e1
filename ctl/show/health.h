/*
 * What `status` says about the daemon, as tables or JSON: its health figures, of which those that
 * it lacks are left out or null, and its limits with their use.
 */
#pragma once

#include "ctl/client/client.h"
#include "ctl/json/document.h"

/* As a table on stdout. */
void show_health(const struct tally_health *health);

struct json_object *health_record(const struct tally_health *health);

/* As a table on stdout: all of them, or those that are half used or have refused something. */
void show_quotas(const struct tally_health *health, bool all);

void quotas_record(struct json_object *list, const struct tally_health *health);

const char *quota_scope_text(const struct tally_quota *quota);
