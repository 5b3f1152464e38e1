/* A PID is a label. With the time of its start, it names one process for as long as this boot. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In clock ticks since boot; 0 if it is gone or hidden. */
uint64_t process_start_time(uint32_t pid);

/* Whether @pid is known to be another process's than that which began at @started_at. */
bool pid_is_reused(uint32_t pid, uint64_t started_at);
