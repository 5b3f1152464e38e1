/*
 * This lists the machine's kernel events as a message of control.proto. A client calls it itself if
 * it may, and otherwise the consumer does for it.
 */
#pragma once

#include "kernel/catalogue/catalogue.h"

/*
 * The events that match @glob, of a @type that rule_type_is_listed(), as a packed rpc.Events. There
 * may be none. The caller frees *@bytes, whatever the result.
 */
enum catalogue_status kernel_list_events(struct catalogue *catalogue, enum rule_type type,
					 const char *glob, uint8_t **bytes, size_t *size,
					 struct fault *error);
