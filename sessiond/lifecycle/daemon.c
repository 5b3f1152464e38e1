#include "sessiond/lifecycle/daemon.h"

#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <urcu/compiler.h>

#include "base/log.h"
#include "base/scoped.h"
#include "proto/rundir.h"
#include "sessiond/applications/attach.h"
#include "sessiond/applications/hand-out.h"
#include "sessiond/applications/late-reports.h"
#include "sessiond/applications/reaper.h"
#include "sessiond/consumer/deposit.h"
#include "sessiond/consumer/sources.h"
#include "sessiond/control/client.h"
#include "sessiond/lifecycle/admin-group.h"
#include "sessiond/lifecycle/last-reading.h"
#include "sessiond/model/model.h"
#include "sessiond/rules/rules.h"

#define LAST_READING_MS 10000

static void leave_consumer(uv_timer_t *timer)
{
	struct daemon *daemon = timer->data;

	uv_timer_stop(timer);
	(void)journal_commit(daemon);
	/* An external consumer may be away, and then this daemon's copies count until it exits. */
	if (!daemon->options.external_consumer)
		custody_close_all(daemon);
	consumer_link_stop(&daemon->consumer);
}

static void stop(struct daemon *daemon)
{
	bool has_successor =
		daemon->options.external_consumer && !daemon->failed && !daemon->consumer_stops_too;

	if (daemon->stopping)
		return;
	daemon->stopping = true;
	run_directory_remove_sockets(daemon->directory);
	listener_stop(&daemon->control);
	listener_stop(&daemon->attach);
	late_reports_stop(daemon);
	hand_out_resume_all(daemon);
	daemon->consumer.is_dispensable = has_successor && deposit_leave(daemon);
	supervisor_report_stopping(&daemon->supervisor);
	uv_timer_stop(&daemon->threshold_timer);
	if (daemon->lifeline.data)
		uv_poll_stop(&daemon->lifeline);
	if (daemon->journal.is_open && !daemon->failed && !has_successor) {
		last_reading_begin(daemon);
		uv_timer_start(&daemon->last_reading, leave_consumer, LAST_READING_MS, 0);
	} else {
		(has_successor ? generation_file_leave
			       : generation_file_close)(&daemon->generations);
		leave_consumer(&daemon->last_reading);
	}
	watch_cancel_all(daemon);
}

static void on_end_of_turn(uv_prepare_t *prepare)
{
	struct daemon *daemon = prepare->data;

	/* The first may empty the consumer's backlog; the second is for whoever waited for that. */
	(void)journal_commit(daemon);
	hand_out_resume_all(daemon);
	(void)journal_commit(daemon);
	if (uv_is_active((uv_handle_t *)&daemon->last_reading) && cds_list_empty(&daemon->queues))
		leave_consumer(&daemon->last_reading);
}

static void fail(struct daemon *daemon, const char *message)
{
	if (daemon->stopping)
		return;
	if (daemon->serving)
		log_error("%s", message);
	else
		daemon->options.started(daemon->options.context, message);
	daemon->failed = true;
	stop(daemon);
}

static void on_signal(uv_signal_t *signal, int number)
{
	struct daemon *daemon = signal->data;

	daemon->consumer_stops_too = number == SIGUSR1;
	stop(daemon);
}

static void on_lifeline(uv_poll_t *poll, int status, int events)
{
	char ignored[64];

	(void)events;
	if (status < 0 || read(STDIN_FILENO, ignored, sizeof(ignored)) == 0)
		stop(poll->data);
}

static void on_generations_unlinked(struct generation_file *file)
{
	fail(caa_container_of(file, struct daemon, generations),
	     "stopping, because the run directory or its generation file was removed");
}

static int watch_for_the_end(struct daemon *daemon)
{
	static const int numbers[ARRAY_LENGTH(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP,
								    SIGUSR1 };

	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
		/* An ephemeral daemon shares a terminal with the command that it counts. */
		if (daemon->options.ephemeral && numbers[i] != SIGTERM) {
			signal(numbers[i], SIG_IGN);
			continue;
		}
		uv_signal_init(&daemon->loop, &daemon->signals[i]);
		daemon->signals[i].data = daemon;
		uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
		uv_unref((uv_handle_t *)&daemon->signals[i]);
	}
	if (!daemon->options.ephemeral)
		return 0;
	signal(SIGQUIT, SIG_IGN);

	int err = uv_poll_init(&daemon->loop, &daemon->lifeline, STDIN_FILENO);

	if (err)
		return err;
	daemon->lifeline.data = daemon;
	return uv_poll_start(&daemon->lifeline, UV_READABLE, on_lifeline);
}

static int listen_at(struct daemon *daemon, struct listener *listener, const char *name,
		     const struct service *service)
{
	int fd = run_directory_listen(daemon->directory, name);

	return fd < 0 ? fd
		      : listener_start(listener, &daemon->loop, fd, service, &daemon->turns,
				       daemon);
}

static int open_generations(struct daemon *daemon)
{
	char path[PATH_MAX + sizeof(RUNDIR_GENERATION_FILE)];

	snprintf(path, sizeof(path), "%s/%s", daemon->directory->path, RUNDIR_GENERATION_FILE);
	return generation_file_open(&daemon->generations, &daemon->loop, path,
				    daemon->recovery.is_seamless, on_generations_unlinked);
}

static int open_sockets(struct daemon *daemon)
{
	int err = listen_at(daemon, &daemon->attach, RUNDIR_ATTACH_SOCKET, &attach_service);

	return err ? err
		   : listen_at(daemon, &daemon->control, RUNDIR_CONTROL_SOCKET, &client_service);
}

struct step {
	int (*run)(struct daemon *daemon);
	const char *purpose;
};

static bool take_steps(struct daemon *daemon, const struct step *steps, size_t count)
{
	char message[256];

	for (size_t i = 0; i < count; i++) {
		int err = steps[i].run(daemon);

		if (err) {
			snprintf(message, sizeof(message), "cannot %s: %s", steps[i].purpose,
				 strerror(-err));
			fail(daemon, message);
			return false;
		}
	}
	return true;
}

static void begin_serving(struct daemon *daemon)
{
	/* The sockets come before a new generation, which sends applications to them. */
	static const struct step steps[] = {
		{ late_reports_start, "listen in the run directory" },
		{ recovery_restore, "take over from the last daemon" },
		{ open_sockets, "listen in the run directory" },
		{ open_generations, "open the generation file" },
	};

	if (!take_steps(daemon, steps, ARRAY_LENGTH(steps)))
		return;
	daemon->serving = true;
	daemon->consumer.resumes = false;
	/* The link then finds that consumer again, and refills it. */
	if (daemon->consumer.needs_refill)
		connection_close(&daemon->consumer.connection);
	rules_resume(daemon);
	supervisor_report_ready(&daemon->supervisor, &daemon->loop);
	daemon->options.started(daemon->options.context, NULL);
}

static void on_consumer_answered(struct consumer_link *link, bool works)
{
	struct daemon *daemon = caa_container_of(link, struct daemon, consumer);

	if (works)
		recovery_note_consumer(daemon);
	if (daemon->serving || daemon->stopping)
		return;
	if (works)
		begin_serving(daemon);
	else
		fail(daemon, "tally-consumerd does not answer");
}

static int start_consumer(struct daemon *daemon)
{
	daemon->consumer = (struct consumer_link){
		.loop = &daemon->loop,
		.rundir = daemon->directory->path,
		.cpu_count = daemon->registry.cpu_count,
		.ephemeral = daemon->options.ephemeral,
		.external = daemon->options.external_consumer,
		.refill = sources_refill,
		.answered = on_consumer_answered,
		.resumes = !daemon->options.ephemeral,
		.received = custody_receive,
	};
	return consumer_link_start(&daemon->consumer);
}

static void start(struct daemon *daemon)
{
	static const struct step steps[] = {
		{ watch_for_the_end, "watch standard input, which has to be a pipe" },
		{ start_consumer, "start or reach tally-consumerd" },
	};
	struct refusal refusal;
	int err = recovery_read(daemon, &refusal);

	if (err)
		fail(daemon, err < 0 ? strerror(-err) : refusal.message);
	else
		take_steps(daemon, steps, ARRAY_LENGTH(steps));
}

static void init_recovery(struct daemon *daemon)
{
	CDS_INIT_LIST_HEAD(&daemon->waiting_applicants);
	journal_init(daemon);
	custody_init(&daemon->custody);
	replay_init(&daemon->recovery.replay, &daemon->registry);
	uv_timer_init(&daemon->loop, &daemon->last_reading);
	daemon->last_reading.data = daemon;
	uv_prepare_init(&daemon->loop, &daemon->end_of_turn);
	daemon->end_of_turn.data = daemon;
	uv_prepare_start(&daemon->end_of_turn, on_end_of_turn);
	uv_unref((uv_handle_t *)&daemon->end_of_turn);
}

static void init_limits(struct daemon *daemon)
{
	struct limits *limits = &daemon->registry.quotas.limits;
	struct statvfs disk;
	bool has_end = !daemon->options.ephemeral && fstatvfs(daemon->directory->fd, &disk) == 0;

	*limits = daemon->options.limits;
	limits_fit_journal(limits, has_end ? (uint64_t)disk.f_blocks * disk.f_frsize : 0);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
	(void)unused;
	if (!uv_is_closing(handle))
		uv_close(handle, NULL);
}

bool daemon_run(const struct run_directory *directory, const struct daemon_options *options)
{
	struct daemon daemon = { .options = *options, .directory = directory };

	if (uv_loop_init(&daemon.loop)) {
		options->started(options->context, "cannot set up the event loop");
		return false;
	}
	daemon.has_admin_group = !options->ephemeral && admin_group_find(&daemon.admin_group);
	daemon.started_at = wall_clock_now();
	boot_id_read(daemon.boot_id);
	model_init(&daemon.registry, options->cpu_count);
	init_limits(&daemon);
	turns_init(&daemon.turns, &daemon.loop);
	daemon.registry.source_removed = sources_removed;
	CDS_INIT_LIST_HEAD(&daemon.queues);
	uv_timer_init(&daemon.loop, &daemon.threshold_timer);
	daemon.threshold_timer.data = &daemon;
	init_recovery(&daemon);
	sweep_init(&daemon);

	start(&daemon);
	uv_run(&daemon.loop, UV_RUN_DEFAULT);

	journal_close(&daemon);
	replay_destroy(&daemon.recovery.replay);
	custody_close_all(&daemon);
	model_destroy(&daemon.registry);
	custody_destroy(&daemon);
	sweep_destroy(&daemon);
	uv_walk(&daemon.loop, close_handle, NULL);
	uv_run(&daemon.loop, UV_RUN_DEFAULT);
	uv_loop_close(&daemon.loop);
	return !daemon.failed;
}
