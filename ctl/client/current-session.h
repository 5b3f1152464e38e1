/*
 * The current session is the one that verbs use when none is named. Each user keeps one in ~/.tally
 * for each @daemon, which is any text that tells daemons apart. A failure gives its reason as a
 * string, which the caller frees.
 */
#pragma once

/* The caller frees the name. NULL if there is none. */
char *current_session_load(const char *daemon, char **problem);

/* Gives the reason if it fails, and NULL if not. */
char *current_session_save(const char *daemon, const char *name);

/* Does nothing unless @name is the current session. */
void current_session_forget(const char *daemon, const char *name);
