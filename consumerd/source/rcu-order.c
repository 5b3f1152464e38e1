#include "consumerd/source/rcu-order.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)

#include <sanitizer/tsan_interface.h>

const char *__tsan_default_suppressions(void);

/*
 * It would see liburcu allocate and free, but not the atomics that hand that memory from one thread
 * to another. This hides the calls that liburcu itself makes to libc, and nothing of ours.
 */
const char *__tsan_default_suppressions(void)
{
	return "called_from_lib:liburcu-cds.so\n"
	       "called_from_lib:liburcu-memb.so\n";
}

#else

#define __tsan_release(object) ((void)(object))
#define __tsan_acquire(object) ((void)(object))

#endif

void rcu_order_release(const void *object)
{
	__tsan_release((void *)object);
}

void rcu_order_acquire(const void *object)
{
	__tsan_acquire((void *)object);
}
