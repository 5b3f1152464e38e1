/* Starting where the last daemon left off: first from the journals, then from the consumer. */
#pragma once

#include "sessiond/persistence/replay.h"

struct daemon;

struct recovery {
	struct replay replay;
	bool state_is_damaged;

	/* Every plan that an application has is still right, so none has to attach again. */
	bool is_seamless;
};

/* Before the consumer is reached. A refusal leaves the files, and so the consumer, as they were. */
int recovery_read(struct daemon *daemon, struct refusal *refusal);

/* Once the consumer has sent what it kept. */
int recovery_restore(struct daemon *daemon);

/* After each consumer's greeting. */
void recovery_note_consumer(struct daemon *daemon);
