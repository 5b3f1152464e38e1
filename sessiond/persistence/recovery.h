/*
 * Recovery starts the daemon where the last one left off. It rebuilds the model from the journals,
 * and then matches that with the descriptors that the consumer or systemd has kept. What nobody
 * kept is reported as a gap.
 */
#pragma once

#include "base/boot-id.h"
#include "sessiond/persistence/journal.h"
#include "sessiond/persistence/replay.h"

struct recovery {
	struct registry *registry;
	struct journal *journal;
	char boot_id[BOOT_ID_SIZE];
	struct replay replay;
	bool state_is_damaged;

	/* Every plan that an application has is still right, so none has to attach again. */
	bool is_seamless;
};

void recovery_init(struct recovery *recovery, struct journal *journal);

/* Before the consumer is reached. A refusal leaves the files, and so the consumer, as they were. */
int recovery_read(struct recovery *recovery, const char *state_directory, const char *run_directory,
		  struct refusal *refusal);

/* Once the consumer has sent what it kept. */
int recovery_restore(struct recovery *recovery);

/* After each consumer's greeting. */
void recovery_note_consumer(struct recovery *recovery, uint64_t instance);
