/* Keeps what tallyctl's code prints. */
#pragma once

#include <stdio.h>

#include "tests/fuzz/support/fuzz.h"

struct captured_stream {
	FILE *original;
	char *text;
	size_t size;
};

struct capture {
	struct captured_stream output;
	struct captured_stream errors;
};

void capture_begin(struct capture *capture);

/* The output, to free(); or NULL if @status is a failure, which has to have come with a message. */
char *capture_end(struct capture *capture, int status);
