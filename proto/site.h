/*
 * A site is one TALLY_EVENT() in a program. An attach request describes each of a process's as:
 *
 *   its level, in one byte
 *   "provider:name"
 *   for each field, a letter for its type and then its name, as one string
 *   an empty string
 *
 * Strings end with NUL. The daemon leaves out a field whose letter it does not know, and those
 * beyond LIMIT_FIELDS. A level that it does not know is less severe than all the others.
 */
#pragma once

/* The letters of the first types, which never change. The table is in rules/field.c. */
#define SITE_FIELD_LETTERS "iuds"
