/* This starts the programs that write a task log (proto/task-log.h). */
#pragma once

#include "consumerd/bpf/kernel.h"
#include "consumerd/source/source.h"

/* Gives a source that only keeps the descriptors: the map's, and then those of the links. */
int task_log_open(struct offsets *offsets, struct source **out, struct fault *fault);
