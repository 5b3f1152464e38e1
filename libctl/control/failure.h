/*
 * A failure is what tally_errno() and tally_errmsg() report: a code, and a line that names the
 * cause. Recording one never allocates.
 */
#pragma once

#include <tally/error.h>

struct failure {
	enum tally_error code;
	ssize_t offset; /* in a filter or a key template, or -1 */
	char message[2048];
};

void failure_format(struct failure *failure, enum tally_error code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* These give @code back, where static analysis can see that it is not TALLY_OK. */
#define failure_set(failure, code, ...)                      \
	({                                                   \
		enum tally_error code_ = (code);             \
		failure_format(failure, code_, __VA_ARGS__); \
		code_;                                       \
	})
#define failure_set_plain(failure, code) failure_set(failure, code, "%s", error_describe(code))

/* What is known without a cause. Static. */
const char *error_describe(int code);

/* For a positive errno from a call in this process. */
enum tally_error error_from_errno(int number);
