/* What writer.c emits, for the tests that run it. */
#pragma once

/* The fields of its one event. The third is the second, unsigned. */
enum {
	LABEL,
	VALUE,
	BITS,
	REAL
};

/* Event i of a round has the label i % ROUND_LABELS, the value i, and the real i + 0.25. */
#define ROUND_EVENTS 1000
#define ROUND_LABELS 50
#define SPINNING_THREADS 2

/* With the value 0. */
#define HANDLER_LABEL ROUND_LABELS
