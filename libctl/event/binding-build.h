/* Turning the daemon's description of a binding into the form that events run. */
#pragma once

#include "libctl/event/mapping.h"
#include "libctl/event/reply.h"

/* Lays parts out one after another; with no memory, it only measures. */
struct builder {
	const struct reply *reply;
	struct mappings *mappings;
	char *memory;
	size_t size;
	size_t binding_start;
};

/* The offset of a copy of @data; of zeros if @data is NULL. */
size_t builder_append(struct builder *builder, const void *data, size_t size);
void builder_overwrite(const struct builder *builder, size_t offset, const void *data, size_t size);

/* Appends it, at builder->binding_start. */
int binding_build(struct builder *builder, const struct message *source);
