/* Wakes a context's descriptor after every so many of one event. */
#pragma once

#include "kernel/pmu/counters.h"

struct alarm;

/* It is stopped, and in @epoll. 0 or -errno. */
int alarm_open(const char *event, const struct pmu_scope *scope, int epoll, struct alarm **out,
	       struct fault *fault);
void alarm_free(struct alarm *alarm);

struct pmu_counters *alarm_counters(const struct alarm *alarm);

bool alarm_has_rung(const struct alarm *alarm);
void alarm_rearm(struct alarm *alarm);
