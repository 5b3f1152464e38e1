/*
 * Checks the names and other text that a program passes to the library. The validator
 * (rules/check.h) decides, and each function here records what is wrong on @handle, for
 * tally_errmsg(). @what is as in "session name".
 */
#pragma once

#include <tally/map-types.h>

#include "libctl/control/handle.h"
#include "rules/check.h"

/* Records what the validator found, and gives its code. @handle may be NULL. */
enum tally_error fail_fault(struct tally *handle, const struct fault *fault);

/* Not NULL, not empty, and at most @limit bytes. A NULL @handle is refused too. */
enum tally_error check_text(struct tally *handle, const char *what, const char *text, size_t limit);

/* Likewise for what may have no handle. */
enum tally_error check_length(struct tally *handle, const char *what, const char *text,
			      size_t limit);

enum tally_error check_session_name(struct tally *handle, const char *name);
enum tally_error check_trigger_name(struct tally *handle, const char *name);
enum tally_error check_channel_type(struct tally *handle, enum tally_map_channel_type type);

/* All that identifies a channel. */
enum tally_error check_channel_name(struct tally *handle, const char *session,
				    enum tally_map_channel_type type, const char *name);
