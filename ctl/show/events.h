/* The output of `list-events`: an event's fields, and the whole listing of the kernel's events. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"
#include "ctl/json/document.h"

/* Such as "fd:uint, count:uint". The caller frees it. */
char *event_fields_text(const struct tally_event_info *event);

/* Gives @record the member "fields". */
void record_event_fields(struct json_object *record, const struct tally_event_info *event);

/* Whether @arguments ask for the kernel's events, of all kinds or of some. */
bool wants_kernel_events(const struct arguments *arguments);
int list_kernel_events(struct client *client, const struct arguments *arguments, const char *glob);
