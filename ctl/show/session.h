#pragma once

#include "ctl/client/client.h"

/* Prints a line about the session on stdout. */
void show_session_line(const struct tally_session_info *session);

/* Prints that line, and a table of the session's channels. */
void show_session(const struct tally_session_info *session);

const char *session_state(const struct tally_session_info *session);
