"""What the daemons say to a service manager and to the journal, which the tests stand in for."""

import os
import resource
import select
import signal
import socket
import struct

import harness

DAEMONS = ("tally-consumerd", "tally-sessiond")


class Supervision(harness.TallyTest):
    daemon_options = None

    def setUp(self):
        super().setUp()
        self.rundir.mkdir()

    def supervise(self, program, env=None, **options):
        """Returns once @program is ready. What it says from then on comes to .manager."""
        manager, variables = self.manager()
        arguments = ["--external-consumer"] if program == "tally-sessiond" else []
        process = self.spawn(program, *arguments, env=variables | (env or {}), **options)
        process.manager = manager
        self.assertEqual(manager.recv(64), b"READY=1")
        return process

    def stop(self, process):
        process.terminate()
        self.assertEqual(process.wait(harness.PATIENCE), 0)

    @staticmethod
    def waiting(manager):
        messages = []
        while select.select([manager], [], [], 0)[0]:
            messages.append(manager.recv(64))
        return messages

    def test_without_a_watchdog_a_daemon_reports_only_that_it_is_ready_and_that_it_stops(self):
        processes = [self.supervise(program) for program in DAEMONS]
        self.count_pings()
        for process in reversed(processes):
            self.stop(process)
            self.assertEqual(self.waiting(process.manager), [b"STOPPING=1"])

    def test_the_watchdog_is_fed_even_with_no_descriptor_to_spare(self):
        # A daemon blocks once ten reports are unread, so none may feed while another needs it.
        self.supervise("tally-consumerd")
        apart = {"TALLY_RUNDIR": str(self.make_folder("apart"))}
        for program, env in {"tally-consumerd": apart, "tally-sessiond": {}}.items():
            process = self.supervise(program, env | {"WATCHDOG_USEC": "80000"})
            # It holds one fewer while it reports, so a single look could find a gap.
            held = set()
            for _ in range(3):
                held |= harness.held_open(process.pid).keys()
                self.assertEqual(process.manager.recv(64), b"WATCHDOG=1")
            limits = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
            first_free = min(set(range(len(held) + 1)) - held)
            resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
            self.waiting(process.manager)
            self.assertEqual([process.manager.recv(64) for _ in range(3)], [b"WATCHDOG=1"] * 3)
            resource.prlimit(process.pid, resource.RLIMIT_NOFILE, limits)

    def test_private_daemons_do_not_report_in_the_name_of_the_service_that_ran_them(self):
        manager, variables = self.manager()
        self.addCleanup(self.stop_detached_daemon)
        self.ctl("run", "--user=*", "--", "true", env=variables)
        self.execute("tally-sessiond", "--daemonize", env=variables)
        self.assertEqual(self.waiting(manager), [])

    def test_an_external_consumer_outlives_the_session_daemon_and_serves_the_next(self):
        consumer = self.supervise("tally-consumerd")
        self.stop(self.supervise("tally-sessiond"))
        daemon = self.supervise("tally-sessiond")
        self.assertEqual((consumer.poll(), harness.children_of(daemon.pid)), (None, []))

    def assert_ends_with_the_pings_saved(self, consumer):
        self.assertEqual(consumer.wait(harness.PATIENCE), 0)
        self.start_daemon()
        self.assertEqual((self.totals(), self.drops()), ({"pings": 7}, {}))

    def test_a_consumer_that_is_stopped_after_the_session_daemon_saves_the_counts(self):
        consumer = self.start_consumer()
        self.start_daemon("--external-consumer")
        self.count_pings()
        self.emit("ping", 7)
        self.stop_daemon()
        consumer.terminate()
        self.assert_ends_with_the_pings_saved(consumer)

    def stop_with_a_backlog(self, processes):
        """The requests for so many come before that for the one segment."""
        consumer = self.start_consumer()
        self.start_daemon("--external-consumer")
        with harness.stopped(consumer.pid):
            self.emit("children", processes, "item", 1)
            self.count_pings()
            self.emit("ping", 7)
            self.stop_daemon()
            consumer.terminate()
        self.assert_ends_with_the_pings_saved(consumer)

    def test_so_does_one_that_has_yet_to_read_of_them(self):
        self.stop_with_a_backlog(150)

    def test_so_does_one_whose_socket_had_no_room_for_them(self):
        self.stop_with_a_backlog(400)

    def test_the_stored_socket_brings_the_counters_through_a_stop_of_both(self):
        self.stop_both_and_count(lambda stored: stored)

    def test_the_stored_packets_of_release_0_1_have_only_a_version(self):
        self.stop_both_and_count(lambda stored: self.repack(stored, struct.pack("=I", 1)))

    def test_a_newer_stored_packet_is_skipped_only_if_it_requires_an_unknown_feature(self):
        self.stop_both_and_count(lambda stored: self.repack(
            stored, struct.pack("=II", 7, 1 << 30), struct.pack("=II", 7, 0) + b"more"))
        self.assertIn("Protocol not supported", self.successor.log.read_text())

    @staticmethod
    def repack(stored, *headers):
        """Another socket, which has the one packet of @stored under each of @headers."""
        near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with near, socket.socket(fileno=stored) as old:
            _, fds, _, _ = socket.recv_fds(old, 64, 253)
            for header in headers:
                socket.send_fds(near, [header], fds)
        for fd in fds:
            os.close(fd)
        return far.detach()

    def stop_both_and_count(self, change):
        consumer, daemon = (self.supervise(program) for program in DAEMONS)
        self.count_pings("--buffer-ownership=process")
        living, dying = self.launch("ping", 1), self.launch("ping", 20)
        self.stop(daemon)
        self.stop(consumer)
        message, [stored], _, _ = socket.recv_fds(daemon.manager, 64, 1)
        self.assertIn(b"FDSTORE=1", message)
        living.do("ping", 300)
        dying.finish()
        self.supervise("tally-consumerd")
        manager, variables = self.manager()
        with open(change(stored)) as stream:
            daemon = self.spawn("sh", "-c", "LISTEN_PID=$$ LISTEN_FDS=1 "
                                "exec tally-sessiond --external-consumer 3<&0 </dev/null",
                                stdin=stream, env=variables)
        self.successor = daemon
        self.assertIn(b"FDSTOREREMOVE=1", manager.recv(64))
        self.assertEqual(manager.recv(64), b"READY=1")
        self.assertEqual(self.by_group(),
                         {("shared", "pings"): 20, ("user-per-process", "pings"): 301})
        self.assertEqual(self.drops(), {})
        self.stop(daemon)

    def test_a_second_last_reading_makes_no_second_gap(self):
        """The consumer's unit takes one if it has not yet closed what the first has read."""
        consumer, daemon = (self.supervise(program) for program in DAEMONS)
        self.count_pings("--buffer-ownership=process")
        self.launch("ping", 3)
        daemon.send_signal(signal.SIGUSR1)
        self.assertEqual(daemon.wait(harness.PATIENCE), 0)
        self.execute("tally-sessiond", "--last-reading")
        self.stop(consumer)
        for program in DAEMONS:
            self.supervise(program)
        self.assertEqual((self.totals(), self.drops()), ({"pings": 3}, {"daemon-gap": 1}))

    def test_a_missing_external_consumer_is_an_error_in_the_journal(self):
        journal, stream = map(self.enterContext, socket.socketpair())
        identity = os.fstat(stream.fileno())
        variables = {"JOURNAL_STREAM": f"{identity.st_dev}:{identity.st_ino}"}
        self.execute("tally-sessiond", "--external-consumer", stderr=stream, env=variables,
                     status=1)
        self.assertRegex(journal.recv(4096), rb"\A<3>cannot .*tally-consumerd.*\n\Z")

    def test_elsewhere_a_message_has_the_programs_name_and_stays_on_one_line(self):
        variables = {"JOURNAL_STREAM": "1:1", "TALLY_RUNDIR": "/dev/null/a\n<0>b"}
        result = self.execute("tally-consumerd", env=variables, status=1)
        self.assertRegex(result.stderr, r"\Atally-consumerd: .*/a\?<0>b.*\n\Z")
