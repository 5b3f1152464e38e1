/* SPDX-License-Identifier: MIT */
#ifndef TALLY_NAMES_H
#define TALLY_NAMES_H

#include <tally/api.h>

/**
 * Whether @text matches @glob as a name does in an event rule: only `*` is special, `\*` is a star
 * and `\\` a backslash. False if either is NULL.
 */
TALLY_API bool tally_glob_matches(const char *glob, const char *text);

/**
 * How many slips of the hand lie between two names: insertions, deletions, substitutions and swaps
 * of neighbours. Only the beginnings of long names are compared. SIZE_MAX if either is NULL.
 */
TALLY_API size_t tally_name_distance(const char *typed, const char *name);

#endif
