/* Check cannot skip a test, so one says why and returns; summarize.py reads the line. */
#pragma once

#include <stdio.h>

#define NEEDS(condition)                                                     \
	do {                                                                 \
		if (!(condition)) {                                          \
			printf("SKIP %s: needs %s\n", __func__, #condition); \
			fflush(stdout);                                      \
			return;                                              \
		}                                                            \
	} while (0)
