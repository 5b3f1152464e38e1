/* The records that every document about values has in common. */
#pragma once

#include "ctl/json/document.h"
#include "ctl/show/sheet.h"

/* Sets "session", "time" and "time_ns". */
void record_reading(struct json_object *record, const struct reading *reading);

/* Its name, type, limit, drops and expired totals. */
struct json_object *channel_record(const struct channel *channel);

struct json_object *metric_record(const struct tally_metric *metric);

/* Sets the metric's "name", "kind" and "labels". */
void record_metric_name(struct json_object *record, const struct tally_metric *metric);

/* Sets "series", "value", "overflow" and, for a histogram, "count". */
void record_expired(struct json_object *record, const struct expired *expired);

/* The key, and the parts that it is made of. */
struct json_object *key_record(const struct key *key);

/* Sets the value, and how far it can be trusted. */
void record_total(struct json_object *record, const struct row *row);

/* Both of those, and with a histogram's count its percentiles. @sheet is the row's. */
struct json_object *row_record(const struct sheet *sheet, const struct row *row);

/* Sets "group_type", "owner_id" and "owner_name"; all are null for a NULL @group. */
void record_group(struct json_object *record, const struct group *group);
