/* The daemon's health figures, for status. Those that it does not have are left out, or null. */
#pragma once

#include "ctl/client/client.h"
#include "ctl/json/record.h"

/* As a table on stdout. */
void show_health(const struct tally_health *health);

struct json_object *health_record(const struct tally_health *health);
