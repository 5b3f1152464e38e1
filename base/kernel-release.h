/* For what a kernel does differently from some release on, and gives no way to ask about. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/utsname.h>

/* @release is as "6.2". */
static inline bool kernel_is_before(const char *release)
{
	struct utsname kernel;

	return uname(&kernel) == 0 && strverscmp(kernel.release, release) < 0;
}
