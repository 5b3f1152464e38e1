/* The real tally-consumerd, with the test as its session daemon. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/scoped.h"
#include "proto/feature-bits.h"
#include "proto/frame.h"
#include "proto/message.h"
#include "proto/rundir.h"
#include "tests/patience.h"
#include "tests/skip.h"
#include "tests/unit/consumer/handmade.h"
#include "tests/unit/consumer/suites.h"

#define CPUS 2
#define KEYS 65536
#define LISTEN_FD 20

#define REQUEST(name, NAME, body)                                                               \
	(&(Consumer__Request){ .base = PROTOBUF_C_MESSAGE_INIT(&consumer__request__descriptor), \
			       .id = 1,                                                         \
			       .body_case = CONSUMER__REQUEST__BODY_##NAME,                     \
			       .name = (body) })

static char directory[] = "/tmp/tally-test-XXXXXX";
static char socket_path[sizeof(directory) + sizeof(RUNDIR_CONSUMER_SOCKET)];
static struct handmade segment;
static pid_t consumer;
static int peer = -1;
static Consumer__Reply *reply;

static pid_t spawn(int listener, const char *option)
{
	pid_t pid = fork();

	ck_assert_int_ge(pid, 0);
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("TALLY_RUNDIR", directory, 1);
	if (listener < 0)
		execl(CONSUMERD, CONSUMERD, option, NULL);
	else if (dup2(listener, LISTEN_FD) == LISTEN_FD)
		execl(CONSUMERD, CONSUMERD, "--listen-fd=20", option, NULL);
	_exit(127);
}

static int exit_status_of(pid_t pid)
{
	int status;

	ck_assert_int_eq(waitpid(pid, &status, 0), pid);
	ck_assert(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static void assert_clean_exit(void)
{
	ck_assert_int_eq(exit_status_of(consumer), 0);
	consumer = 0;
}

static bool reconnect(void)
{
	if (peer >= 0)
		close(peer);
	peer = rundir_connect(directory, RUNDIR_CONSUMER_SOCKET, PATIENCE_MS);
	return peer >= 0;
}

static void start(const char *option)
{
	AUTO_CLOSE int listener = rundir_listen(directory, RUNDIR_CONSUMER_SOCKET, 0666);

	ck_assert(reconnect());
	consumer = spawn(listener, option);
}

static void send_bytes(const void *bytes, size_t size, const struct frame_fds *fds)
{
	ck_assert_int_eq(frame_send(peer, bytes, size, fds, FRAME_NO_DEADLINE), 0);
}

static void send_request(const Consumer__Request *request, int fd)
{
	struct frame_fds fds = { .count = fd >= 0, .fds = { fd } };
	size_t size = frame_size(&request->base);
	AUTO_FREE uint8_t *frame = malloc(size);

	frame_pack(&request->base, frame);
	send_bytes(frame, size, &fds);
}

static uint32_t receive_reply(void)
{
	uint8_t header[FRAME_HEADER_SIZE];
	uint32_t size;

	ck_assert_int_eq(frame_receive(peer, header, sizeof(header), NULL, FRAME_NO_DEADLINE), 0);
	ck_assert_int_eq(frame_parse_header(header, LIMIT_REPLY, &size), 0);
	AUTO_FREE uint8_t *body = malloc(size);

	ck_assert_int_eq(frame_receive(peer, body, size, NULL, FRAME_NO_DEADLINE), 0);
	consumer__reply__free_unpacked(reply, NULL);
	reply = consumer__reply__unpack(NULL, size, body);
	ck_assert_ptr_nonnull(reply);
	ck_assert_uint_eq(reply->id, 1);
	return reply->error;
}

static uint32_t call(const Consumer__Request *request)
{
	send_request(request, -1);
	return receive_reply();
}

static void assert_hung_up(void)
{
	char byte;

	ck_assert_int_eq(frame_receive(peer, &byte, 1, NULL, FRAME_NO_DEADLINE), -ECONNRESET);
}

static uint32_t hello(uint32_t version, uint32_t cpu_count)
{
	Consumer__Hello body = CONSUMER__HELLO__INIT;

	body.protocol_version = version;
	body.cpu_count = cpu_count;
	return call(REQUEST(hello, HELLO, &body));
}

static void greet(void)
{
	ck_assert_uint_eq(hello(PROTOCOL_VERSION, CPUS), 0);
}

/* Asks for no reply. */
static void add_segment(uint64_t source, uint32_t max_key_count)
{
	Consumer__AddSegment body = CONSUMER__ADD_SEGMENT__INIT;
	Consumer__Request *request = REQUEST(add_segment, ADD_SEGMENT, &body);

	body.source = source;
	body.max_key_count = max_key_count;
	request->id = 0;
	send_request(request, segment.fd);
}

static Consumer__Read sources_of(uint64_t *ids, size_t count)
{
	Consumer__Read sources = CONSUMER__READ__INIT;

	sources.sources = ids;
	sources.n_sources = count;
	return sources;
}

static const Consumer__Reading *read_source(uint64_t id)
{
	Consumer__Read sources = sources_of(&id, 1);

	ck_assert_uint_eq(call(REQUEST(read, READ, &sources)), 0);
	ck_assert(reply->n_readings == 1 && reply->readings[0]->source == id);
	return reply->readings[0];
}

static void fill_segment(void)
{
	for (uint32_t key = 0; key < KEYS; key++)
		*handmade_cell(&segment, PLANE_RSEQ, 16 + key, 1) = INT64_MAX - key;
}

static void setup(void)
{
	ck_assert_ptr_nonnull(mkdtemp(directory));
	snprintf(socket_path, sizeof(socket_path), "%s/%s", directory, RUNDIR_CONSUMER_SOCKET);
	segment = handmade_new(CPUS, KEYS);
	*handmade_cell(&segment, PLANE_RSEQ, 16, 1) = 42;
}

static void teardown(void)
{
	if (consumer) {
		kill(consumer, SIGTERM);
		assert_clean_exit();
	}
	consumer__reply__free_unpacked(reply, NULL);
	handmade_free(&segment);
	unlink(socket_path);
	rmdir(directory);
}

START_TEST(readings_come_in_the_order_asked_each_with_its_own_error)
{
	Consumer__Read sources = sources_of((uint64_t[]){ 3, 1, 2 }, 3);

	start(NULL);
	greet();
	add_segment(1, KEYS);
	add_segment(2, 16);
	ck_assert_uint_eq(call(REQUEST(read, READ, &sources)), 0);
	ck_assert_uint_eq(reply->n_readings, 3);
	ck_assert_uint_eq(reply->readings[0]->error, ENOENT);
	assert_cells(reply->readings[1], "16/1=42");
	ck_assert_uint_eq(reply->readings[2]->error, EINVAL);
}

START_TEST(a_segment_that_there_is_no_descriptor_for_reads_as_that_error)
{
	struct rlimit limit;

	start(NULL);
	greet();
	ck_assert_int_eq(prlimit(consumer, RLIMIT_NOFILE, NULL, &limit), 0);
	ck_assert_int_eq(
		prlimit(consumer, RLIMIT_NOFILE, &(struct rlimit){ 3, limit.rlim_max }, NULL), 0);
	add_segment(1, KEYS);
	ck_assert_uint_eq(read_source(1)->error, EMFILE);
	ck_assert_int_eq(prlimit(consumer, RLIMIT_NOFILE, &limit, NULL), 0);
	add_segment(2, KEYS);
	assert_cells(read_source(2), "16/1=42");
}

START_TEST(sources_can_be_released_while_they_are_read)
{
	uint64_t ids[500];
	Consumer__Read sources = sources_of(ids, ARRAY_LENGTH(ids));
	Consumer__Sources released = CONSUMER__SOURCES__INIT;

	released.sources = ids;
	released.n_sources = ARRAY_LENGTH(ids);
	start(NULL);
	greet();
	for (size_t i = 0; i < ARRAY_LENGTH(ids); i++)
		add_segment(ids[i] = i + 1, KEYS);
	for (int i = 0; i < 4; i++)
		send_request(REQUEST(read, READ, &sources), -1);
	send_request(REQUEST(release, RELEASE, &released), -1);
	for (int i = 0; i < 5; i++) {
		ck_assert_uint_eq(receive_reply(), 0);
		for (size_t j = 0; j < reply->n_readings; j++)
			ck_assert(reply->readings[j]->error == ENOENT ||
				  reply->readings[j]->values[0] == 42);
	}
	ck_assert_uint_eq(read_source(1)->error, ENOENT);
}

START_TEST(a_reply_larger_than_the_socket_arrives_whole)
{
	start(NULL);
	greet();
	fill_segment();
	add_segment(1, KEYS);
	ck_assert_uint_eq(read_source(1)->n_values, KEYS);
	ck_assert_int_eq(reply->readings[0]->values[KEYS - 1], INT64_MAX - (KEYS - 1));
}

START_TEST(a_peer_that_stops_reading_does_not_delay_sigterm)
{
	Consumer__Read sources = sources_of((uint64_t[]){ 1, 1, 1 }, 3);
	char byte;

	start(NULL);
	greet();
	fill_segment();
	add_segment(1, KEYS);
	send_request(REQUEST(read, READ, &sources), -1);
	ck_assert_int_eq(frame_receive(peer, &byte, 1, NULL, FRAME_NO_DEADLINE), 0);
	kill(consumer, SIGTERM);
	assert_clean_exit();
}

START_TEST(an_unknown_request_is_refused_and_the_next_is_served)
{
	/* ID 1, and an empty field 15. */
	static const char frame[] = "TLY1\4\0\0\0\x08\x01\x7a\0";

	start(NULL);
	/* A byte at a time, which the consumer has to put together. */
	for (size_t i = 0; i < sizeof(frame) - 1; i++)
		send_bytes(&frame[i], 1, NULL);
	ck_assert_uint_eq(receive_reply(), EOPNOTSUPP);
	greet();
}

START_TEST(a_valid_hello_comes_first_and_once)
{
	Consumer__Read none = sources_of(NULL, 0);

	start(NULL);
	ck_assert_uint_eq(hello(0, CPUS), EPROTONOSUPPORT);
	ck_assert_uint_eq(hello(PROTOCOL_VERSION, LIMIT_CPUS + 1), EINVAL);
	ck_assert_uint_eq(call(REQUEST(read, READ, &none)), EPROTO);
	ck_assert_uint_eq(hello(PROTOCOL_VERSION + 1, CPUS), 0);
	ck_assert_uint_eq(hello(PROTOCOL_VERSION, CPUS), EPROTO);
	ck_assert_uint_eq(call(REQUEST(read, READ, &none)), 0);
}

START_TEST(a_bundle_of_an_unknown_kind_is_kept_for_the_next_session_daemon)
{
	Consumer__Hello resume = CONSUMER__HELLO__INIT;
	Consumer__Part part = CONSUMER__PART__INIT;
	uint8_t frame[64];
	uint32_t size;

	start(NULL);
	greet();
	part.source = 5;
	part.kind = (Consumer__Kind)99;
	ck_assert_uint_eq(call(REQUEST(adopt, ADOPT, &part)), 0);
	ck_assert_uint_eq(read_source(5)->error, EOPNOTSUPP);
	ck_assert(reconnect());
	resume.protocol_version = PROTOCOL_VERSION;
	resume.cpu_count = CPUS;
	resume.resume = true;
	send_request(REQUEST(hello, HELLO, &resume), -1);
	ck_assert_int_eq(frame_receive(peer, frame, FRAME_HEADER_SIZE, NULL, FRAME_NO_DEADLINE), 0);
	ck_assert_int_eq(frame_parse_header(frame, sizeof(frame), &size), 0);
	ck_assert_int_eq(frame_receive(peer, frame, size, NULL, FRAME_NO_DEADLINE), 0);

	AUTO_MESSAGE Consumer__Reply *given = consumer__reply__unpack(NULL, size, frame);

	ck_assert(given->part && given->part->source == 5 && given->part->kind == part.kind);
}

START_TEST(a_bad_frame_ends_only_its_connection)
{
	static const char frames[][10] = { "GET / HTT", "TLY1\xff\xff\xff\x7f",
					   "TLY1\1\0\0\0\xff" };

	start(NULL);
	send_bytes(frames[_i], 9, NULL);
	assert_hung_up();
	ck_assert(reconnect());
	greet();
}

START_TEST(the_next_session_daemon_inherits_neither_sources_nor_replies)
{
	Consumer__Read sources = sources_of((uint64_t[]){ 1, 1, 1 }, 3);

	start(NULL);
	greet();
	fill_segment();
	add_segment(1, KEYS);
	send_request(REQUEST(read, READ, &sources), -1);
	ck_assert(reconnect());
	greet();
	ck_assert_uint_eq(reply->n_readings, 0);
	ck_assert_uint_eq(read_source(1)->error, ENOENT);
}

START_TEST(a_refused_counter_comes_with_its_message)
{
	Consumer__OpenCounter body = CONSUMER__OPEN_COUNTER__INIT;

	start(NULL);
	greet();
	body.source = 1;
	body.event = "cylces";
	ck_assert_uint_eq(call(REQUEST(open_counter, OPEN_COUNTER, &body)), ENXIO);
	ck_assert_str_eq(reply->message, "cylces: no such event (the nearest is cycles)");
	ck_assert_uint_eq(read_source(1)->error, ENOENT);
}

START_TEST(shut_down_is_obeyed_even_from_a_peer_that_has_left)
{
	Consumer__Empty empty = CONSUMER__EMPTY__INIT;

	start(NULL);
	greet();
	add_segment(1, KEYS);
	send_request(REQUEST(shut_down, SHUT_DOWN, &empty), -1);
	close(peer);
	assert_clean_exit();
}

START_TEST(an_ephemeral_consumer_outlives_ctrl_c_but_not_its_connection)
{
	start("--ephemeral");
	greet();
	kill(consumer, SIGINT);
	kill(consumer, SIGHUP);
	ck_assert_uint_eq(read_source(1)->error, ENOENT);
	close(peer);
	assert_clean_exit();
}

START_TEST(another_user_is_hung_up_on)
{
	NEEDS(geteuid() == 0);
	start(NULL);
	greet();
	ck_assert(chmod(directory, 0755) == 0 && seteuid(61001) == 0);
	bool connected = reconnect();

	ck_assert(seteuid(0) == 0 && connected);
	assert_hung_up();
	ck_assert(reconnect());
	greet();
}

/* Returns once it listens, which it tells a service manager. */
static void start_on_its_own(void)
{
	AUTO_CLOSE int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char message[64] = "";

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/notify", directory);
	ck_assert_int_eq(bind(manager, (struct sockaddr *)&address, sizeof(address)), 0);
	setenv("NOTIFY_SOCKET", address.sun_path, 1);
	consumer = spawn(-1, NULL);
	unsetenv("NOTIFY_SOCKET");
	ck_assert_int_gt(recv(manager, message, sizeof(message) - 1, 0), 0);
	ck_assert_str_eq(message, "READY=1");
	unlink(address.sun_path);
}

START_TEST(on_its_own_it_replaces_a_stale_socket_but_not_a_live_one)
{
	struct stat status;

	close(rundir_listen(directory, RUNDIR_CONSUMER_SOCKET, 0666));
	start_on_its_own();
	ck_assert(reconnect());
	greet();
	ck_assert(stat(socket_path, &status) == 0 && (status.st_mode & 0777) == 0600);
	ck_assert_int_eq(exit_status_of(spawn(-1, NULL)), 1);
	ck_assert(reconnect());
	greet();
	kill(consumer, SIGTERM);
	assert_clean_exit();
	ck_assert_int_eq(access(socket_path, F_OK), -1);
}

START_TEST(a_bad_option_is_refused)
{
	static const char *const options[] = { "--listen-fd=x", "--listen-fd=999", "--no", "word" };

	ck_assert_int_eq(exit_status_of(spawn(-1, options[_i])), 2);
}

Suite *daemon_suite(void)
{
	Suite *suite = suite_create("daemon");
	TCase *tests = tcase_create("protocol");

	tcase_add_checked_fixture(tests, setup, teardown);
	tcase_set_timeout(tests, TEST_TIMEOUT_SECONDS);
	tcase_add_test(tests, readings_come_in_the_order_asked_each_with_its_own_error);
	tcase_add_test(tests, a_segment_that_there_is_no_descriptor_for_reads_as_that_error);
	tcase_add_test(tests, sources_can_be_released_while_they_are_read);
	tcase_add_test(tests, a_reply_larger_than_the_socket_arrives_whole);
	tcase_add_test(tests, a_peer_that_stops_reading_does_not_delay_sigterm);
	tcase_add_test(tests, an_unknown_request_is_refused_and_the_next_is_served);
	tcase_add_test(tests, a_valid_hello_comes_first_and_once);
	tcase_add_test(tests, a_bundle_of_an_unknown_kind_is_kept_for_the_next_session_daemon);
	tcase_add_loop_test(tests, a_bad_frame_ends_only_its_connection, 0, 3);
	tcase_add_test(tests, the_next_session_daemon_inherits_neither_sources_nor_replies);
	tcase_add_test(tests, a_refused_counter_comes_with_its_message);
	tcase_add_test(tests, shut_down_is_obeyed_even_from_a_peer_that_has_left);
	tcase_add_test(tests, an_ephemeral_consumer_outlives_ctrl_c_but_not_its_connection);
	tcase_add_test(tests, another_user_is_hung_up_on);
	tcase_add_test(tests, on_its_own_it_replaces_a_stale_socket_but_not_a_live_one);
	tcase_add_loop_test(tests, a_bad_option_is_refused, 0, 4);
	suite_add_tcase(suite, tests);
	return suite;
}
