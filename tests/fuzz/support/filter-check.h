/* Each of these translates a verified filter program, and requires that it keep its meaning. */
#pragma once

#include "tests/fuzz/support/fuzz.h"

void filter_check_bound(struct bytes program);
void filter_check_bpf(struct bytes program);
