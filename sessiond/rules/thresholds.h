/* The map-value-ge condition: it fires when a read finds a key's total newly at its threshold. */
#pragma once

#include <stdbool.h>

#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/sample.h"

/* The timer runs only while a started session has a threshold, so an idle daemon sleeps. */
void thresholds_update_timer(struct daemon *daemon);

void thresholds_check_session(struct daemon *daemon, const struct session *session);

/* The first notes the crossings in a sample of a whole channel; the second runs their actions. */
void thresholds_compare(struct daemon *daemon, const struct sample *sample, bool about_to_reset);
void thresholds_fire(struct daemon *daemon);
