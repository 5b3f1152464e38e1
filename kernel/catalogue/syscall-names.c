#include "kernel/catalogue/syscall-names.h"

#include <limits.h>
#include <string.h>

#include "base/scoped.h"

struct numbered {
	int number;
	const char *name;
};

/* Debian 12's headers end before these. Since Linux 5.1 a new call has one number in every ABI. */
#define RECENT_SYSCALLS                                                                       \
	{ 451, "cachestat" }, { 452, "fchmodat2" }, { 453, "map_shadow_stack" },              \
		{ 454, "futex_wake" }, { 455, "futex_wait" }, { 456, "futex_requeue" },       \
		{ 457, "statmount" }, { 458, "listmount" }, { 459, "lsm_get_self_attr" },     \
		{ 460, "lsm_set_self_attr" }, { 461, "lsm_list_modules" }, { 462, "mseal" },  \
		{ 463, "setxattrat" }, { 464, "getxattrat" }, { 465, "listxattrat" },         \
		{ 466, "removexattrat" }, { 467, "open_tree_attr" }, { 468, "file_getattr" }, \
	{                                                                                     \
		469, "file_setattr"                                                           \
	}

static const struct numbered native_calls[] = {
#include "syscalls-native.inc"
#ifdef __x86_64__
	{ 335, "uretprobe" },
	{ 336, "uprobe" },
#endif
	RECENT_SYSCALLS,
};

static const struct numbered compat_calls[] = {
#ifdef __x86_64__
#include "syscalls-i386.inc"
#endif
	RECENT_SYSCALLS,
};

/* A tracer sees the first four when a signal interrupts a call; the last escapes from drivers. */
static const struct numbered kernel_errors[] = {
	{ 512, "ERESTARTSYS" },           { 513, "ERESTARTNOINTR" }, { 514, "ERESTARTNOHAND" },
	{ 516, "ERESTART_RESTARTBLOCK" }, { 524, "ENOTSUPP" },
};

static const char *find(const struct numbered *names, size_t count, int64_t number)
{
	for (size_t i = 0; i < count; i++)
		if (names[i].number == number)
			return names[i].name;
	return NULL;
}

const char *syscall_name(enum syscall_abi abi, int64_t number)
{
	if (number >= SYSCALL_NUMBER_LIMIT)
		return NULL;
	return abi == SYSCALL_ABI_NATIVE ? find(native_calls, ARRAY_LENGTH(native_calls), number)
					 : find(compat_calls, ARRAY_LENGTH(compat_calls), number);
}

const char *errno_name(int64_t number)
{
	if (number <= 0 || number > INT_MAX)
		return NULL;
	return strerrorname_np((int)number)
		       ?: find(kernel_errors, ARRAY_LENGTH(kernel_errors), number);
}
