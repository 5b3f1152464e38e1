/* User names are looked up here and not in the daemon, because NSS can block. */
#pragma once

#include <sys/types.h>

/* The name, or else the UID in decimal, for the caller to free(). NULL without memory. */
char *user_name(uid_t uid);
