#include "ctl/top/loop.h"

#include <curses.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/top/feed.h"
#include "ctl/top/keyboard.h"
#include "ctl/top/screen.h"
#include "ctl/top/view.h"

/* How long an answer may take before what is on the screen is called stale. */
#define PATIENCE_SECONDS 2

struct loop {
	struct model *model;
	struct viewport viewport;
	struct feed feed;
	struct pace pace;
	struct pace patience;
	int signals;
	int fatal_signal;
	bool done;
};

/* One that the caller has set to be ignored stays so. */
static sigset_t signals_to_watch(void)
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };
	struct sigaction action;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGWINCH);
	sigaddset(&set, SIGCONT);
	for (size_t i = 0; i < ARRAY_LENGTH(fatal); i++)
		if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&set, fatal[i]);
	return set;
}

static void take_signal(struct loop *loop)
{
	struct signalfd_siginfo info;

	if (read(loop->signals, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGWINCH || info.ssi_signo == SIGCONT) {
		screen_reset();
		return;
	}
	loop->fatal_signal = (int)info.ssi_signo;
	loop->done = true;
}

static void take_keys(struct loop *loop)
{
	for (int key; !loop->done && (key = getch()) != ERR;) {
		if (key == '\f' || key == KEY_RESIZE)
			screen_reset();
		else
			loop->done = !keyboard_press(loop->model, key, loop->viewport.page);
	}
}

static void take_reading(struct loop *loop)
{
	AUTO_FREE char *problem = NULL;
	AUTO(reading) reading = feed_collect(&loop->feed, &problem);

	/* The command of --via may have written its own complaint over the screen. */
	if (loop->feed.client->command && (problem || loop->model->problem))
		screen_reset();
	if (loop->model->paused && !model_awaits_owners(loop->model))
		return;
	if (reading)
		model_update(loop->model, TAKE(reading));
	else
		model_set_problem(loop->model, TAKE(problem));
}

/* Does what is due, and gives the milliseconds until more is, or -1. */
static int keep_time(struct loop *loop)
{
	if (!loop->feed.busy && model_awaits_owners(loop->model)) {
		feed_request(&loop->feed, 0);
		pace_start(&loop->pace);
		pace_start(&loop->patience);
	}
	if (loop->model->paused)
		return -1;
	if (!loop->feed.busy && !pace_milliseconds_left(&loop->pace)) {
		feed_request(&loop->feed,
			     model_wants_totals(loop->model) ? TALLY_SNAPSHOT_TOTALS : 0);
		pace_advance(&loop->pace);
		pace_start(&loop->patience);
	}
	if (!loop->feed.busy)
		return pace_milliseconds_left(&loop->pace);

	int left = pace_milliseconds_left(&loop->patience);

	if (!left && !loop->model->problem)
		model_set_problem(loop->model, text_format("the daemon is slow to answer"));
	return left ? left : -1;
}

static void turn(struct loop *loop)
{
	enum {
		SIGNALS,
		KEYBOARD,
		FEED
	};
	struct pollfd watches[] = {
		[SIGNALS] = { .fd = loop->signals, .events = POLLIN },
		[KEYBOARD] = { .fd = STDIN_FILENO, .events = POLLIN },
		[FEED] = { .fd = loop->feed.done, .events = POLLIN },
	};
	int timeout = keep_time(loop);

	view_draw(loop->model, &loop->viewport);
	if (poll(watches, ARRAY_LENGTH(watches), timeout) < 1)
		return;
	if (watches[SIGNALS].revents)
		take_signal(loop);
	if (watches[KEYBOARD].revents & ~POLLIN)
		loop->done = true;
	if (watches[KEYBOARD].revents)
		take_keys(loop);
	if (watches[FEED].revents)
		take_reading(loop);
}

static int run_on_screen(struct loop *loop)
{
	struct screen *screen = screen_open();

	if (!screen)
		return EXIT_FAILED;
	pace_start(&loop->pace);
	while (!loop->done)
		turn(loop);
	screen_close(screen);
	return EXIT_OK;
}

static void die_of(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	signal(number, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(number);
}

int loop_run(const struct client *client, struct model *model, struct pace pace)
{
	AUTO_FREE char *session =
		text_format("%s", tally_session_info_get_name(tally_snapshot_get_session(
					  model->source.reading->snapshot)));
	sigset_t watched = signals_to_watch();
	AUTO_CLOSE int signals = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
	struct loop loop = {
		.model = model,
		.pace = pace,
		.patience.seconds = PATIENCE_SECONDS,
		.signals = signals,
	};

	if (signals < 0)
		return FAIL(EXIT_FAILED, "cannot watch for signals: %s", strerror(errno));
	if (feed_open(&loop.feed, client, session))
		return EXIT_FAILED;
	sigprocmask(SIG_BLOCK, &watched, NULL);

	int status = run_on_screen(&loop);

	if (loop.fatal_signal)
		die_of(loop.fatal_signal);
	if (!feed_close(&loop.feed))
		_exit(status);
	return status;
}
