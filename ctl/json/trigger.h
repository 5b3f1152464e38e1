#pragma once

#include "ctl/client/client.h"
#include "ctl/json/document.h"

/* Its name and owner. */
struct json_object *trigger_identity_record(const struct tally_trigger *trigger);

/* Those, its condition and its actions. */
struct json_object *trigger_record(const struct tally_trigger *trigger);
