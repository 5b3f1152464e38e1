/* The model, and the sockets and processes around it, on one loop that never blocks. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/boot-id.h"
#include "sessiond/applications/sweep.h"
#include "sessiond/consumer/held-fds.h"
#include "sessiond/consumer/link.h"
#include "sessiond/lifecycle/run-directory.h"
#include "sessiond/model/registry.h"
#include "sessiond/persistence/journal.h"
#include "sessiond/persistence/recovery.h"
#include "sessiond/plans/generation-file.h"
#include "sessiond/sockets/listener.h"
#include "supervisor/supervisor.h"

struct daemon_options {
	uint32_t cpu_count;
	struct limits limits;
	bool ephemeral;
	bool external_consumer;

	/* Called once: with NULL when the daemon serves, or with why it never will. */
	void (*started)(void *context, const char *failure);
	void *context;
};

struct daemon {
	uv_loop_t loop;
	struct daemon_options options;
	const struct run_directory *directory;
	bool has_admin_group;
	gid_t admin_group;
	uint64_t started_at;
	char boot_id[BOOT_ID_SIZE];

	struct registry registry;
	struct generation_file generations;
	struct consumer_link consumer;
	struct turns turns;
	struct listener control;
	struct listener attach;
	struct listener reports;
	struct cds_list_head queues;
	struct cds_list_head waiting_applicants;

	struct journal journal;
	struct custody custody;
	struct sweep sweep;
	struct recovery recovery;
	uv_prepare_t end_of_turn;
	uv_timer_t last_reading; /* active while that is being taken */

	uv_timer_t threshold_timer;
	unsigned int firing_depth;
	unsigned int caused_firings;

	struct supervisor supervisor;
	uv_signal_t signals[4];
	uv_poll_t lifeline;
	bool serving;
	bool stopping;
	bool consumer_stops_too; /* although it is external */
	bool failed;
};

/* Until a signal stops it. False if it could not start, or could not go on. */
bool daemon_run(const struct run_directory *directory, const struct daemon_options *options);
