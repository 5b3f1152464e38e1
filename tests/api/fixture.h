/* What the API tests share. Check runs each test in a process of its own. */
#pragma once

#include <check.h>
#include <limits.h>
#include <string.h>
#include <tally/ctl.h>

#include "base/scoped.h"
#include "ctl/client/objects.h"
#include "tests/patience.h"

#define USER TALLY_MAP_CHANNEL_TYPE_USER
#define KERNEL TALLY_MAP_CHANNEL_TYPE_KERNEL
#define PER_UID TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_UID
#define PER_PID TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_PID
#define BAD_ENUM 99

struct fixture {
	char root[256]; /* of every test's folder; main() removes it, even after a failure */
	char folder[512];
	char rundir[PATH_MAX]; /* also in $TALLY_RUNDIR */
	char file[PATH_MAX];   /* a path in the folder, with nothing there */
	pid_t daemon;
	struct tally *handle; /* closed after the test */
};

extern struct fixture fixture;

enum setting {
	WITH_FOLDER, /* and a handle with TALLY_O_NODEV */
	WITH_DAEMON, /* and the started session "s", with the per-PID user channel "c" */
};

/* Defines a test and registers it, so that none can be left out of a list. */
#define TEST(setting, name)                                            \
	static void name##_body(void);                                 \
	START_TEST(name)                                               \
	{                                                              \
		name##_body();                                         \
	}                                                              \
	__attribute__((constructor)) static void name##_register(void) \
	{                                                              \
		register_test(setting, name);                          \
	}                                                              \
	static void name##_body(void)

void register_test(enum setting setting, const TTest *test);

/* For any call that gives 0 on success. Unlike Check's macros, it costs nothing when it passes. */
#define OK(call) expect_ok(call, #call, __FILE__, __LINE__)
void expect_ok(int result, const char *call, const char *file, int line);

/* The last failure on @handle has this code, and a message with @words in it. */
#define FAILED(handle, code, words)                                              \
	do {                                                                     \
		ck_assert_msg(tally_errno(handle) == (code) &&                   \
				      strstr(tally_errmsg(handle, code), words), \
			      "got %d, \"%s\"", tally_errno(handle),             \
			      tally_errmsg(handle, tally_errno(handle)));        \
	} while (0)

/* Likewise for a call on the fixture's handle. */
#define REFUSED(call, code, words)                   \
	do {                                         \
		ck_assert_int_eq(call, code);        \
		FAILED(fixture.handle, code, words); \
	} while (0)

/* What a call writes through its last parameter. Uses can nest, so each has its own variable. */
#define GET(type, ...) GET_INTO(NUMBERED(got, __COUNTER__), type, __VA_ARGS__)
#define NUMBERED(name, number) JOINED(name, number)
#define JOINED(name, number) name##number
#define GET_INTO(variable, type, getter, ...)         \
	({                                            \
		type variable = 0;                    \
		OK(getter(__VA_ARGS__, &(variable))); \
		variable;                             \
	})

DEFINE_AUTO(tally, tally_close)
DEFINE_AUTO(tally_map_channel_set, tally_map_channel_set_destroy)
DEFINE_AUTO(tally_map_group, tally_map_group_destroy)
DEFINE_AUTO(tally_map_group_set, tally_map_group_set_destroy)
DEFINE_AUTO(tally_map_key_set, tally_map_key_set_destroy)
DEFINE_AUTO(tally_map_values_set, tally_map_values_set_destroy)

void set_up_folder(void);
void set_up_daemon(void);
void tear_down(void);

/* @option may be NULL. */
void start_daemon(const char *option);
void stop_daemon(void);
void create_usual_session(void);

/* These two replace the fixture's handle. */
void reopen(int flags);
void open_vector(const struct tally_vector *vector, const void *arg);

/* An open has to fail with this code, and a message with @words in it. */
void open_fails(const struct tally_vector *vector, const void *arg, int code, const char *words);

/* These are about user channels of the session "s". */
struct tally_map_channel_descriptor *
describe_channel(const char *name, enum tally_map_channel_buffer_ownership ownership,
		 uint64_t max_key_count);
void add_channel(const char *name, enum tally_map_channel_buffer_ownership ownership,
		 uint64_t max_key_count);
struct tally_map_channel *get_channel(const char *name);
struct tally_action *increment(const char *channel, const char *key);

/* Each destroys the objects that it is given. */
struct tally_trigger *trigger_on(struct tally_condition *condition);
struct tally_trigger *trigger_on_rule(struct tally_event_rule *rule);
void install(const char *name, struct tally_trigger *trigger, struct tally_action *action);

struct tally_event_rule *user_rule(const char *glob);

/* Counts the test's own events "api:event", which have the integer n and the string word. */
void count(struct tally_action *action);
void emit(int64_t n, const char *word);

const struct tally_map_channel *channel_of(const struct tally_snapshot *snapshot, size_t index);
const struct tally_map_key *key_in(const struct tally_map_key_set *keys, const char *string);
const struct tally_map_group *group_at(const struct tally_map_group_set *groups, uint64_t index);

/* Over every group. */
int64_t total_in(const struct tally_map_channel *channel, const char *key);
int64_t total_of(const char *channel, const char *key);
