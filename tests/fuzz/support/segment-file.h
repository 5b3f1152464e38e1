/* A small segment, and an application that writes whatever it likes there. */
#pragma once

#include "proto/segment.h"
#include "tests/fuzz/support/fuzz.h"

#define SEGMENT_FILE_CPUS 2
#define SEGMENT_FILE_KEYS 64

int segment_file_create(enum segment_format format);

/* The parts of @patch are an offset and bytes, which go into the segment as far as they fit. */
void segment_file_write(int fd, struct bytes patch);
