/* Metrics and keys to and from their messages, which snapshots and the state journal carry. */
#pragma once

#include "base/arena.h"
#include "proto/control.pb-c.h"
#include "rules/key.h"

/* The message borrows from @metric. */
void metric_to_message(Rpc__Metric *message, const struct metric *metric);

/* NULL, or a static phrase that says what is wrong with a message from a peer or a file. */
const char *metric_message_fault(const Rpc__Metric *message);
const char *key_message_fault(const Rpc__Key *message);

/* @metric borrows from both. Its kind may be one from a later release. 0 or -ENOMEM. */
int metric_from_message(struct metric *metric, const Rpc__Metric *message, struct arena *arena);

/* Release 0.1 stored keys without metrics. This finds such a key's series. 0 or -ENOMEM. */
int key_message_parse(struct parsed_key *key, const Rpc__Key *message, struct arena *arena);
