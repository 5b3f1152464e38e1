/* The TCP socket on which `serve` waits for scrapes. */
#pragma once

/* @address is a numeric ADDRESS:PORT, with IPv6 in brackets. The caller frees *@url. */
int listener_open(const char *address, int *fd, char **url);
