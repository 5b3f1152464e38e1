/* Sessions, channels and keys, to and from their messages. Those borrow from the model. */
#pragma once

#include "base/arena.h"
#include "proto/control.pb-c.h"
#include "sessiond/model/channel.h"

int wire_metric(Rpc__Metric *wire, struct arena *arena, const struct channel_metric *metric);
void wire_channel(Rpc__Channel *wire, const struct channel *channel);
int wire_session(Rpc__Session *wire, struct arena *arena, const struct session *session);

int wire_parse_channel(const Rpc__Channel *wire, struct channel_config *config,
		       struct refusal *refusal);
int wire_parse_channel_type(Rpc__ChannelType wire, enum channel_type *type,
			    struct refusal *refusal);

/* Refuses an enumerator from a newer client. */
int wire_check_enum(const char *what, unsigned int value, unsigned int count,
		    struct refusal *refusal);

Rpc__ValueType wire_value_type(unsigned int bits);
