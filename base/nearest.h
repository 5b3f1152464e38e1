/* This finds the real name that a mistyped one most likely means, for messages that suggest it. */
#pragma once

#include <stddef.h>

/* Set `wanted` and zero the rest; offer every real name; then `best` is one of them, or NULL. */
struct nearest {
	const char *wanted;
	const char *best;
	size_t distance;
};

/* Keeps @name, which is borrowed, if it is nearer than all before it. */
void nearest_offer(struct nearest *nearest, const char *name);

/* The same, for names that do not outlive their offer. */
struct nearest_copy {
	struct nearest nearest;
	char name[512];
};

void nearest_copy_offer(struct nearest_copy *copy, const char *name);
