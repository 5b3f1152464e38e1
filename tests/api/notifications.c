#include <poll.h>
#include <sys/wait.h>

#include "tests/api/peer.h"

static void notify_on(const char *name, struct tally_condition *condition)
{
	install(name, trigger_on(condition),
		GET(struct tally_action *, tally_action_create_notify, fixture.handle));
}

static bool is_readable(const struct tally_subscription *subscription, int timeout_ms)
{
	struct pollfd watch = { .fd = tally_subscription_get_fd(subscription), .events = POLLIN };

	return poll(&watch, 1, timeout_ms) == 1;
}

/* The failure is the thread's, and leaves the handle to whichever thread has that. */
static void next_fails(struct tally_subscription *subscription, int timeout_ms, int code,
		       const char *words)
{
	struct tally_notification *notification;

	ck_assert_int_eq(tally_subscription_next(subscription, timeout_ms, &notification), code);
	FAILED(NULL, code, words);
	ck_assert_int_eq(tally_errno(fixture.handle), TALLY_OK);
}

TEST(WITH_DAEMON, the_descriptor_is_readable_for_as_long_as_notifications_wait)
{
	AUTO(tally_subscription) subscription = NULL;
	struct tally_notification *notification;

	notify_on("t", GET(struct tally_condition *, tally_condition_create_session_stopped,
			   fixture.handle, "s"));
	notify_on("unwanted", GET(struct tally_condition *, tally_condition_create_session_started,
				  fixture.handle, "s"));
	OK(tally_subscribe(fixture.handle, (const char *[]){ "t" }, 1, &subscription));
	for (int i = 0; i < 2; i++) {
		OK(tally_stop_session(fixture.handle, "s"));
		OK(tally_start_session(fixture.handle, "s"));
	}
	for (int i = 0; i < 2; i++) {
		ck_assert(is_readable(subscription, PATIENCE_MS));
		OK(tally_subscription_next(subscription, PATIENCE_MS, &notification));
		ck_assert_str_eq(tally_notification_get_trigger_name(notification), "t");
		ck_assert_int_eq(tally_notification_get_condition_type(notification),
				 TALLY_CONDITION_TYPE_SESSION_STOPPED);
		ck_assert_str_eq(tally_notification_get_session_name(notification), "s");
		ck_assert_ptr_null(tally_notification_get_key(notification));
		tally_notification_destroy(notification);
	}
	ck_assert(!is_readable(subscription, 0));
	next_fails(subscription, 0, TALLY_ERR_TIMEOUT, "no notification");
}

TEST(WITH_DAEMON, a_threshold_is_reported_with_its_key_and_value)
{
	AUTO(tally_subscription) subscription = NULL;
	AUTO(tally_notification) notification = NULL;

	notify_on("t", GET(struct tally_condition *, tally_condition_create_map_value_ge,
			   fixture.handle, "s", USER, "c", "k", 10));
	OK(tally_subscribe(fixture.handle, NULL, 0, &subscription));
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 12));
	tally_close(TAKE(fixture.handle));
	OK(tally_subscription_next(subscription, -1, &notification));
	ck_assert_str_eq(tally_notification_get_channel_name(notification), "c");
	ck_assert_str_eq(tally_notification_get_key(notification), "k");
	ck_assert_int_eq(tally_notification_get_value(notification), 12);
	ck_assert_uint_eq(tally_notification_get_owner_uid(notification), geteuid());
	ck_assert_uint_gt(tally_notification_get_time(notification), 0);
}

TEST(WITH_DAEMON, a_subscription_ends_with_its_daemon)
{
	AUTO(tally_subscription) subscription = NULL;

	OK(tally_subscribe(fixture.handle, NULL, 0, &subscription));
	stop_daemon();
	start_daemon(NULL);
	ck_assert(is_readable(subscription, 0));
	next_fails(subscription, 0, TALLY_ERR_DISCONNECTED, "daemon");
	next_fails(subscription, -1, TALLY_ERR_DISCONNECTED, "over");
}

TEST(WITH_DAEMON, a_child_cannot_take_its_parent_s_notifications)
{
	AUTO(tally_subscription) subscription = NULL;
	AUTO(tally_notification) notification = NULL;
	int status;

	notify_on("t", GET(struct tally_condition *, tally_condition_create_session_stopped,
			   fixture.handle, "s"));
	OK(tally_subscribe(fixture.handle, NULL, 0, &subscription));
	OK(tally_stop_session(fixture.handle, "s"));

	pid_t child = fork();

	if (!child)
		_exit(tally_subscription_next(subscription, 0, &notification) !=
		      TALLY_ERR_DISCONNECTED);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	OK(tally_subscription_next(subscription, PATIENCE_MS, &notification));
}

TEST(WITH_FOLDER, a_notification_that_a_time_out_interrupts_is_not_lost)
{
	AUTO(peer) peer = peer_open();
	AUTO(tally_subscription) subscription = NULL;
	AUTO(tally_notification) notification = NULL;
	Rpc__Notification message = RPC__NOTIFICATION__INIT;
	size_t size;

	message.missed = 3;

	AUTO_FREE uint8_t *frame =
		message_frame(&REPLY(NOTIFICATION, notification, &message), &size);

	peer_answer(peer, (Rpc__Reply)RPC__REPLY__INIT);
	OK(tally_subscribe(fixture.handle, NULL, 0, &subscription));
	ck_assert_int_eq(peer->connections, 2);
	ck_assert_int_eq(tally_subscription_get_fd(subscription), -1);
	for (size_t i = 0; i < size; i++) {
		ck_assert_int_eq(tally_subscription_next(subscription, 0, &notification),
				 TALLY_ERR_TIMEOUT);
		peer_say_bytes(peer, &frame[i], 1);
	}
	OK(tally_subscription_next(subscription, 0, &notification));
	ck_assert_uint_eq(tally_notification_get_missed_count(notification), 3);
}
