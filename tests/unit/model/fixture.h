/* A registry with one started session, "s", which must be empty again after each test. */
#pragma once

#include <check.h>

#include "sessiond/model/channel.h"
#include "sessiond/model/group.h"
#include "sessiond/model/process.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/trigger.h"

#define CPU_COUNT 4

extern struct registry registry;
extern struct session *session;

TCase *fixture_case(const char *name);

/* A user channel named "c"; per PID and per event, and it sums the dead. */
struct channel *add_channel(unsigned int bits, uint64_t max_key_count);

/* A process of a program with one site: app:tick, with a signed field i and a string s. */
struct process *add_process(pid_t pid, unsigned int word_size);
struct group *add_group(struct channel *channel, struct process *process);

/* On every event. The action gets the channel "c" as its target. */
struct trigger *add_trigger(struct action action);

TCase *contracts_case(void);
TCase *metrics_case(void);
TCase *plans_case(void);
TCase *samples_case(void);
TCase *sites_case(void);
