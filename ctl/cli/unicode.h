/*
 * These read UTF-8 without the C library's locale, for output such as JSON that has to mean the
 * same everywhere.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the character at @text, or 0 if no well-formed one begins there. */
size_t utf8_decode(const char *text, uint32_t *character);

/* Whether it acts on a terminal, or reorders or hides among the text around it. */
bool unicode_is_control(uint32_t character);

/*
 * Well-formed UTF-8 that gives @text back once each \xHH is replaced with its byte. Stray bytes
 * and a backslash before an x are written so, and so is each character that @must_escape, which
 * may be NULL, picks; @previous is the last character that was no space, or 0. The caller frees
 * the result.
 */
char *utf8_encode_bytes(const char *text,
			bool (*must_escape)(uint32_t previous, uint32_t character));
