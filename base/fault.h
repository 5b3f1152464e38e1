/*
 * A fault says why something could not be done, in words for the user: the cause and, if there is
 * one, the remedy. Recording it never allocates.
 */
#pragma once

#include <errno.h>
#include <stddef.h>

struct fault {
	char message[2048]; /* one that does not fit ends in "..." */
	int kind;           /* what the function that failed gave back */
	size_t offset;      /* of the mistake, if it is in a text that the user wrote */
};

void fault_word(struct fault *fault, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Records it and gives @result, so that a function can fail in one statement. */
#define fault_set(fault, result, ...)           \
	({                                      \
		int result_ = (result);         \
		(fault)->kind = result_;        \
		fault_word(fault, __VA_ARGS__); \
		result_;                        \
	})

#define fault_no_memory(fault) fault_set(fault, -ENOMEM, "out of memory")
