/*
 * The requests of the control socket. A command that returns 0 has replied, or has left that to a
 * job; otherwise it has changed nothing, and its caller sends the refusal.
 */
#pragma once

#include "base/arena.h"
#include "proto/control.pb-c.h"
#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/trigger.h"

struct command_call {
	struct daemon *daemon;
	struct client *client;
	const Rpc__Request *request;
	struct arena *arena; /* lasts as long as the call */
	struct refusal *refusal;

	struct session *session; /* for a command that names one, which the client may use */
};

int command_run(struct command_call *call);

typedef int command_function(const struct command_call *call);

/* sessions.c */
command_function command_create_session, command_destroy_session, command_start_session,
	command_stop_session, command_list_sessions, command_add_channel, command_remove_channel;

/* values.c */
command_function command_read, command_clear_session, command_add_value;

/* triggers.c */
command_function command_add_trigger, command_remove_trigger, command_list_triggers,
	command_subscribe;

/* explain.c */
command_function command_explain;
int reply_once_in_effect(const struct command_call *call, const struct trigger *trigger);

/* Each in the file of its name. */
command_function command_apply, command_get_health;

/* events.c */
command_function command_list_events;

/* kernel-events.c */
command_function command_list_kernel_events;
