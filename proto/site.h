/*
 * How an attach request describes a process's sites. Each is:
 *
 *   its level, in one byte
 *   "provider:name"
 *   for each field, a letter for its type and then its name, as one string
 *   an empty string
 *
 * Strings end with NUL.
 */
#pragma once

/* In the order of enum field_type. */
#define SITE_FIELD_LETTERS "iuds"
