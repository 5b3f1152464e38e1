/*
 * The daemons log through these: one line on standard error for each call, with its priority if
 * that is systemd's journal. Any thread may call them. They keep errno, and take %m.
 */
#pragma once

#include <syslog.h>

/* Something was lost, or the daemon cannot go on. */
#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
/* Something failed, and the daemon works around it. */
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
/* Unusual, and no fault. */
#define log_notice(...) log_line(LOG_NOTICE, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)

__attribute__((format(printf, 2, 3))) void log_line(int priority, const char *format, ...);
