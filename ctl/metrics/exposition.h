/*
 * A page in Prometheus's text format, version 0.0.4. Samples are added in any order, and are
 * written family by family. No series is written twice: the first sample of it stands.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/scoped.h"

struct exposition;

/* The name and the help are copied, and the help may be any text. The type is static. */
struct family {
	const char *name;
	const char *type;
	const char *help;
};

struct exposition *exposition_new(void);
void exposition_free(struct exposition *exposition);
DEFINE_AUTO(exposition, exposition_free)

/* @suffix is "" except in a histogram. @labels may be NULL. */
void exposition_add_text(struct exposition *exposition, const struct family *family,
			 const char *suffix, const char *labels, const char *value);
void exposition_add(struct exposition *exposition, const struct family *family, const char *labels,
		    int64_t value);
void exposition_add_seconds(struct exposition *exposition, const struct family *family,
			    const char *labels, uint64_t nanoseconds);

void exposition_write(struct exposition *exposition, FILE *stream);

/*
 * @labels, which may be NULL, and one more. @value is any bytes, and different ones stay different.
 * The caller frees the result.
 */
char *labels_with(const char *labels, const char *name, const char *value);

/* Likewise, in place. */
void labels_add(char **labels, const char *name, const char *value);
