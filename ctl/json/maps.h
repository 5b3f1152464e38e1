/* The records that every document about values has in common. */
#pragma once

#include "ctl/json/document.h"
#include "ctl/show/sheet.h"

/* Sets "session", "time" and "time_ns". */
void record_reading(struct json_object *record, const struct reading *reading);

/* Its name, type, limit and drops. */
struct json_object *channel_record(const struct channel *channel);

/* The key, and the parts that it is made of. */
struct json_object *metric_record(const struct tally_metric *metric);
struct json_object *key_record(const struct key *key);

/* Sets the value, and how far it can be trusted. */
void record_total(struct json_object *record, const struct row *row);

/* Both of those. */
struct json_object *row_record(const struct row *row);

/* Sets "group_type", "owner_id" and "owner_name"; all are null for a NULL @group. */
void record_group(struct json_object *record, const struct group *group);
