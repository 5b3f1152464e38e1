/* The encodings that a YAML file and its scalars come in. The caller frees the results. */
#pragma once

#include <stddef.h>

/*
 * Converts @size bytes, and follows the result with a zero of any width. *@length is its size
 * without that. NULL if the input is not valid; *@length then counts the lines before the fault.
 */
void *encoding_convert(const char *to, const char *from, const char *bytes, size_t size,
		       size_t *length);

/* The encoding of a file, by its byte order mark or else by the zeros of a first ASCII letter. */
const char *encoding_detect(const char *bytes, size_t size);

char *base64_encode(const char *text);

/* Ignores white space. NULL if @text is not base64. */
char *base64_decode(const char *text, size_t *length);
