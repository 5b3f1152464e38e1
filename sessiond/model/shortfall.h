/*
 * A shortfall is the reason why a rule has missed events, or may have. It is kept on each
 * metric that the rule feeds, whose series are then partial, and `explain` gives it.
 *
 * A clear forgets it, unless the cause still stands: an event that the catalogue knows it cannot
 * count in full, or a part of the plan that the consumer could not carry out. A perf counter feeds
 * fixed keys, and so has counter_note() instead.
 */
#pragma once

#include "sessiond/model/trigger.h"

/* Why its series are partial, or NULL. A wait marks them only while it lasts, and loses nothing. */
static inline const char *metric_shortfall(const struct channel_metric *metric)
{
	return metric->shortfall ?: metric->awaited;
}

/* These keep the first reason that a metric is given. The second ignores stopped sessions. */
void metric_note_shortfall(struct channel *channel, struct channel_metric *metric, const char *why);
void trigger_note_shortfall(const struct trigger *trigger, const char *why);

/* For the metrics that @trigger leads, and those of the events of @program, which may be NULL. */
struct program;
void user_rule_note_shortfall(const struct trigger *trigger, const struct program *program,
			      const char *why);

/* For the metrics that read any of the @contexts, which are bits. The plan has to be current. */
void program_note_stale_contexts(const struct program *program, uint32_t contexts);

/* For a detail of a tracer's drop cell, less its baseline; see CELL_MISSED_BY. */
void shortfalls_note_drops(struct channel *channel, const struct cell *cell);

/* Counts a gap, a time for which counts were lost with a daemon, and marks a kernel channel's. */
void channel_note_gap(struct channel *channel);

/* Notes the causes that stand. For after a change to those, or to the channel's plan. */
void shortfalls_review(struct channel *channel);
void session_review_shortfalls(const struct session *session);

void shortfalls_clear(struct channel *channel);
