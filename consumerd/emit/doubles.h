/* Emits what filters do with doubles, on their bits: BPF has no floating point. */
#pragma once

#include "consumerd/emit/code.h"

/* Rounds a signed integer to the nearest double, or the even one of two. Spoils R3 to R5. */
void emit_integer_to_double(struct code *code, enum reg number);

/* Makes a double a signed integer that compares as it does, or goes to @nan. Spoils R3 and R4. */
void emit_double_to_rank(struct code *code, enum reg number, label_t nan);
