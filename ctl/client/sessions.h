/* For the verbs that act on the current session, on one that is named, or on several. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"
#include "ctl/client/vocabulary.h"

extern const struct option_spec session_choice_options[];

#define SESSION_CHOICE_SYNTAX(what)                             \
	{                                                       \
		(what), session_choice_options, SESSION_OPERAND \
	}

typedef enum tally_error session_request(struct client *client, const char *session);

/* Makes @request for each, even after one has failed, and reports each as @done. */
int for_chosen_sessions(struct client *client, const struct arguments *arguments,
			session_request *request, const char *done);
