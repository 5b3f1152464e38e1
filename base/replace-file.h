/* This writes a file so that a reader, or a crash, never finds half of it. */
#pragma once

#include <stddef.h>

/*
 * Gives @path these contents in one step, or leaves it as it was. An existing file keeps its mode,
 * and a pipe or a device is just written to. A symbolic link is followed; one that leads nowhere is
 * replaced, so that it cannot have a file made elsewhere. Gives 0 or -errno.
 */
int replace_file(const char *path, const void *data, size_t size);
