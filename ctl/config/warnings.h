/* A mistyped name makes a valid trigger, since what it names may come later. So load only warns. */
#pragma once

#include "ctl/client/client.h"

/* About the triggers that @changes, which have been applied, added or replaced. */
void warn_of_wrong_names(const struct client *client, const struct tally_change_set *changes);
