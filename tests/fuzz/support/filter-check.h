#pragma once

#include "tests/fuzz/support/fuzz.h"

/*
 * Binds a verified program to fields of every type, and requires the result for many events to be
 * that of a plain interpreter.
 */
void filter_check(struct bytes program);
