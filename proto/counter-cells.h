/*
 * A kernel counter has a slot for each event of its group. A slot's times, in nanoseconds, are
 * cells like its counts, under two numbers that no CPU has. So baselines, retirement and the
 * journal treat times as they treat counts.
 */
#pragma once

#include <stdint.h>

#define CELL_TIME_ENABLED (UINT32_MAX - 1) /* how long it should have counted */
#define CELL_TIME_RUNNING UINT32_MAX       /* how long it did */
