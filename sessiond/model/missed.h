/* Accounting for the events of a process that could not attach. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sessiond/model/program.h"

/* As drops, once in each channel that has a rule for that site, whatever its filter would say. */
void missed_note(const struct program *program, uint32_t site, uint64_t count, bool had_plan);
