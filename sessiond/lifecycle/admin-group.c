#include "sessiond/lifecycle/admin-group.h"

#include <grp.h>
#include <stddef.h>

bool admin_group_find(gid_t *gid)
{
	const struct group *group = getgrnam("tally");

	if (group)
		*gid = group->gr_gid;
	return group != NULL;
}
