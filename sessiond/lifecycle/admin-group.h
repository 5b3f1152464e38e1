/* The Unix group whose members are administrators. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* False if the machine has none. This blocks on NSS, so it is for start-up only. */
bool admin_group_find(gid_t *gid);
