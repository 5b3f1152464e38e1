/*
 * These estimate how much a change will write to a journal, at most. That room is reserved before
 * the change is made, so that a full disk refuses it and does not lose it.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/session.h"
#include "sessiond/model/source.h"

/* @session is the one that it names, if any. */
uint64_t room_for_request(const struct registry *registry, const Rpc__Request *request,
			  const struct session *session);

/* For retiring the sources of the last readings; with @reset, also for the others' baselines. */
uint64_t room_for_readings(const struct reading *readings, size_t count, bool reset);
