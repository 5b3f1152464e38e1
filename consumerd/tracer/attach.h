/* Attaches programs to the kernel's events. */
#pragma once

#include <linux/bpf.h>

#include "consumerd/bpf/fault.h"
#include "consumerd/bpf/layout.h"
#include "kernel/catalogue/event.h"

enum store_map attach_jumps(enum kernel_event_type type);
enum bpf_prog_type attach_program_type(enum store_map jumps);

/* The same for two events only if attaching to one is attaching to the other. */
uint64_t attach_point(const struct kernel_event *event);

/*
 * A link's descriptor, or -errno. All entries of system calls are one point, and so are all exits.
 */
int attach(const struct kernel_event *event, int program, struct fault *fault);
