#pragma once

#include "ctl/client/client.h"
#include "ctl/json/record.h"

/* A session with the properties of its channels. @current, a session's name, may be NULL. */
struct json_object *session_record(const struct tally_session_info *session, const char *current);
