/* Going to the background. */
#pragma once

/*
 * Returns in a child, with a descriptor to report on. The parent exits once that is closed: with
 * success after a lone newline, and otherwise with what was written as its error.
 */
int background_fork(void);

/* Lets go of the caller's terminal and pipes, which would otherwise wait for the daemon's end. */
void background_detach(int run_directory_fd);
