/*
 * A failure is what tally_errno() and tally_errmsg() report: a struct fault whose kind is an enum
 * tally_error. These give the words for each code, and the code for an errno value.
 */
#pragma once

#include <tally/error.h>

#include "base/fault.h"

#define failure_set(...) ({ (enum tally_error) fault_set(__VA_ARGS__); })
#define failure_set_plain(failure, code) failure_set(failure, code, "%s", error_describe(code))

/* What is known without a cause. Static. */
const char *error_describe(int code);

/* For a positive errno from a call in this process. */
enum tally_error error_from_errno(int number);
