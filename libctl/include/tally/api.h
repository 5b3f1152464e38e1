/* SPDX-License-Identifier: MIT */
#ifndef TALLY_API_H
#define TALLY_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Marks a function of libtally-ctl. */
#ifdef __cplusplus
#define TALLY_API extern "C" __attribute__((visibility("default")))
#else
#define TALLY_API extern __attribute__((visibility("default")))
#endif

/** A handle: see <tally/handle.h>. */
struct tally;

#endif
