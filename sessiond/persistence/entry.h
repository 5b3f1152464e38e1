/*
 * An entry is one message of journal.proto. These helpers build and read the parts that entries
 * have in common. What is built lives in an arena, and NULL means that memory ran out.
 */
#pragma once

#include "base/arena.h"
#include "proto/journal.pb-c.h"
#include "sessiond/model/cells.h"

/* Appends a new message to a repeated @field that only this has filled, and gives it. */
#define entry_add(arena, message, field, descriptor)                                       \
	((__typeof__(*(message)->field))entry_append(arena, descriptor, &(message)->field, \
						     &(message)->n_##field))

void *entry_append(struct arena *arena, const ProtobufCMessageDescriptor *descriptor, void *list,
		   size_t *count);

int entry_pack(struct arena *arena, const ProtobufCMessage *message, ProtobufCBinaryData *bytes);

/* Leaves *@saved alone if there are none. */
int entry_save_cells(struct arena *arena, const cells_t *cells, Journal__Cells **saved);

/* @saved may be NULL. -EBADMSG unless every index is below @index_limit. */
int entry_restore_cells(const Journal__Cells *saved, uint64_t index_limit, cells_t *cells);
