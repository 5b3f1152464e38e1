/* These give the names of system calls and of their errors, from their numbers. */
#pragma once

#include "kernel/catalogue/event.h"

/* Every number that has a name is below this. */
#define SYSCALL_NUMBER_LIMIT 1024

/* Without "compat_". NULL for a number that has no name in @abi. Static. */
const char *syscall_name(enum syscall_abi abi, int64_t number);

/* A call has failed if it returns -1 to minus this. */
#define HIGHEST_ERRNO 4095

/*
 * "ENOENT", or one of the kernel's own, such as "ERESTARTSYS". NULL for 0 and unknown ones. Static.
 */
const char *errno_name(int64_t number);
