/* For the paths that every event takes, where a call or a taken branch shows in the total. */
#pragma once

#define HOT static inline __attribute__((always_inline))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
