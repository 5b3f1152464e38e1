#include "ctl/top/feed.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"

#define CLOSE_PATIENCE_MS 200

int feed_open(struct feed *feed, const struct client *client, const char *session)
{
	*feed = (struct feed){ .client = client, .session = session };
	feed->done = eventfd(0, EFD_CLOEXEC);
	if (feed->done < 0)
		return FAIL(EXIT_FAILED, "cannot create an eventfd: %s", strerror(errno));
	return EXIT_OK;
}

static void *fetch(void *context)
{
	struct feed *feed = context;

	feed->error = tally_take_snapshot(feed->client->handle, feed->session, feed->flags,
					  &feed->snapshot);
	eventfd_write(feed->done, 1);
	return NULL;
}

/* If there is no thread to be had, the next request tries again. */
void feed_request(struct feed *feed, unsigned int flags)
{
	sigset_t all;
	sigset_t usual;

	feed->flags = flags;
	/* The handler of curses for Ctrl-Z has to run on the thread that draws. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	feed->busy = pthread_create(&feed->thread, NULL, fetch, feed) == 0;
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static void join(struct feed *feed)
{
	eventfd_t count;

	eventfd_read(feed->done, &count);
	pthread_join(feed->thread, NULL);
	feed->busy = false;
}

struct reading *feed_collect(struct feed *feed, char **problem)
{
	struct tally *handle = feed->client->handle;

	join(feed);

	struct reading *reading = feed->error ? NULL : reading_of_snapshot(TAKE(feed->snapshot));

	if (!reading)
		*problem = text_format("%s", tally_errmsg(handle, tally_errno(handle)));
	return reading;
}

bool feed_close(struct feed *feed)
{
	struct pollfd done = { .fd = feed->done, .events = POLLIN };

	if (feed->busy && poll(&done, 1, CLOSE_PATIENCE_MS) < 1)
		return false;
	if (feed->busy)
		join(feed);
	tally_snapshot_destroy(feed->snapshot);
	close(feed->done);
	return true;
}
