/* A session as the library hands it out: a view of the reply that described it. */
#pragma once

#include <tally/session.h>

#include "libctl/control/call.h"

/* The reply lists exactly the session @name, which the caller has checked. */
enum tally_error session_fetch(struct tally *handle, const char *name, struct reply **out,
			       Rpc__Session **session);

/*
 * Describes @session, which is part of @reply. @values is NULL, or has what a snapshot holds for
 * each of the session's channels. NULL without memory.
 */
struct tally_session_info *session_info_create(struct reply *reply, Rpc__Session *session,
					       Rpc__ChannelValues *const *values);
