/* Snapshot files. docs/internals/protocol.md describes the format. */
#pragma once

#include "libctl/control/failure.h"
#include "proto/control.pb-c.h"

enum tally_error snapshot_file_save(const Rpc__Snapshot *snapshot, const char *path,
				    struct fault *failure);

/* The snapshot is verified, and the caller's to message_free(). */
enum tally_error snapshot_file_load(const char *path, Rpc__Snapshot **out, struct fault *failure);
