/*
 * The session that verbs use when none is named. Each user has one for each @daemon, which is any
 * text that tells daemons apart. Failures give the reason in *@problem, for the caller to free.
 */
#pragma once

/* The caller frees the name. NULL if there is none. */
char *current_session_load(const char *daemon, char **problem);

/* Gives the reason if it fails, and NULL if not. */
char *current_session_save(const char *daemon, const char *name);

/* Does nothing unless @name is the current session. */
void current_session_forget(const char *daemon, const char *name);
