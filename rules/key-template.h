/*
 * A key template is the text from which an action makes its key. In it, {event_name} and
 * {provider_name} stand for the names of the event, and {{ and }} for braces.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "proto/fixed-limits.h"

struct key_template_error {
	size_t offset;
	const char *reason; /* static */
};

/* Without @has_event, as for a trigger that no event fires, a placeholder is an error. */
bool key_template_check(const char *text, bool has_event, struct key_template_error *error);

/* For a template that passed the check. False if the key would be over the limit. */
bool key_template_expand(const char *text, const char *event_name, char key[LIMIT_KEY_LENGTH + 1]);

/* Likewise for a kernel event, whose name does not begin with its provider's. */
bool key_template_expand_kernel(const char *text, const char *event_name, const char *provider,
				char key[LIMIT_KEY_LENGTH + 1]);
