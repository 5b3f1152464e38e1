/* What every fuzz target has. A target aborts when a property does not hold. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/scoped.h"

struct bytes {
	const uint8_t *data;
	size_t size;
};

/* Each target defines this. */
void fuzz_one(struct bytes input);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *claim);

/* Both are for the caller to free(), and have no byte to spare. The text ends at the first NUL. */
char *bytes_text(struct bytes bytes);
void *bytes_copy(struct bytes bytes);

bool bytes_start_with(struct bytes bytes, const char *prefix);

/* Cuts @rest after its first line or NUL, and returns the text before that, to free(). */
char *bytes_take_line(struct bytes *rest);

/*
 * A target runs with TALLY_RUNDIR, TALLY_STATEDIR and HOME set to one scratch directory. Returns
 * the path of @name in there, to free().
 */
char *scratch_path(const char *name);
void scratch_write(const char *name, struct bytes contents);
void scratch_clear(void);

/* Calls @use, and requires that it leave no descriptor open. */
void run_without_leaking(void (*use)(struct bytes input), struct bytes input);

/* libFuzzer's entry points, which replay.c calls in its place. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
