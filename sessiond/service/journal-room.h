/* Upper bounds on what a change writes to a journal, so that the room can be taken beforehand. */
#pragma once

#include "proto/control.pb-c.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/session.h"
#include "sessiond/model/source.h"

/* @session is the one that it names, if any. */
uint64_t room_for_request(const struct registry *registry, const Rpc__Request *request,
			  const struct session *session);

/* For retiring a source with it, or for making it the source's baseline. */
uint64_t room_for_reading(const struct reading *reading);
