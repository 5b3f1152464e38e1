/* The arguments of system calls, named by tracefs and typed by BTF. */
#pragma once

#include "kernel/catalogue/selection.h"

/* @name is syscall_name()'s, or NULL. A call whose arguments are not known gets arg0 to arg5. */
enum catalogue_status syscall_add_arguments(struct selection *selection, struct kernel_event *event,
					    const char *name);
