#include "libctl/control/user-name.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "libctl/control/handle.h"

#define SMALLEST_ENTRY 1024
#define LARGEST_ENTRY ((size_t)1024 * 1024)

char *user_name(const struct tally *handle, uid_t uid)
{
	char number[sizeof("4294967295")];
	int err = handle->link.is_remote ? 0 : ERANGE;

	for (size_t size = SMALLEST_ENTRY; err == ERANGE && size <= LARGEST_ENTRY; size *= 4) {
		AUTO_FREE char *buffer = malloc(size);
		struct passwd entry;
		struct passwd *found = NULL;

		if (!buffer)
			return NULL;
		err = getpwuid_r(uid, &entry, buffer, size, &found);
		if (found && *found->pw_name)
			return strdup(found->pw_name);
	}
	snprintf(number, sizeof(number), "%u", uid);
	return strdup(number);
}
