#pragma once

/* @address is ADDRESS:PORT, in numbers, with an IPv6 address in brackets. The caller frees *@url.
 */
int listener_open(const char *address, int *fd, char **url);
