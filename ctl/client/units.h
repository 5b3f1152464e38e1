/* Numbers and quantities as text for people. */
#pragma once

#include "rules/unit.h"

/* An integer in full, and any other number to at least @digits digits. The caller frees it. */
char *number_text(long double value, int digits);

/* For people, such as "3.4 MiB". The caller frees it. */
char *quantity_text(long double value, const struct unit *unit);
