"""Hosts that change under the library, and daemons at their limits."""

import os
import resource
import select
import signal
import subprocess
from pathlib import Path

import harness

PROGRAMS = harness.SOURCE / "tests/system/programs"
LIBRARY = harness.BUILD / "libctl/event"


class Hosts(harness.TallyTest):
    def build(self, compiler, source, *flags):
        self.execute(compiler, *flags, "-D_GNU_SOURCE", f"-I{harness.SOURCE}/libctl/include",
                     "-o", "program", PROGRAMS / source, f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}",
                     "-ltally", *harness.SANITIZER_FLAGS)
        return self.dir / "program"

    def test_a_relative_run_directory_outlasts_chdir(self):
        self.count_pings()
        self.emit("chdir", "/", "children", 3, "ping", 1, env={"TALLY_RUNDIR": "run"})
        self.assertEqual(self.totals(), {"pings": 3})

    def test_the_run_directory_outlasts_clearenv(self):
        self.count_pings()
        self.emit("clearenv", "children", 3, "ping", 1)
        self.assertEqual(self.totals(), {"pings": 3})

    @harness.needs("gcc")
    def test_interposed_libc_functions_may_emit(self):
        if harness.SANITIZERS:
            self.skipTest("the sanitizers interpose on these functions themselves")
        self.session()
        self.count("{event_name}", "*")
        self.execute(self.build("gcc", "interposer.c", "-rdynamic"),
                     env={"GLIBC_TUNABLES": "glibc.pthread.rseq=0"})
        self.assertEqual(self.totals(), {"interposed:clock_gettime": 1, "interposed:madvise": 0,
                                         "interposed:sched_getcpu": 1})
        self.assertEqual(self.drops(), {})

    @harness.needs("g++")
    def test_unused_functions_are_dropped_and_fields_may_have_commas(self):
        self.session()
        self.count("sum", "program:main", "--amount=sum")
        self.execute(self.build("g++", "unused.cpp", "-ffunction-sections", "-Wl,--gc-sections"))
        self.assertEqual(self.totals(), {"sum": 3})

    def test_removed_channels_do_not_pile_up_as_mappings(self):
        def mappings_after(cycles):
            for _ in range(cycles):
                self.ctl("remove-map-channel", "--session=s", "c")
                self.channel("c")
                app.do("ping", 1)
            return len(Path(f"/proc/{app.pid}/maps").read_text().splitlines())

        if harness.SANITIZERS:
            self.skipTest("the sanitizers make mappings of their own")
        self.count_pings()
        app = self.launch("ping", 1)
        # Until the store of plans is full, and the small holes between libraries are.
        settled = mappings_after(130)
        self.assertLess(mappings_after(60), settled + 10)
        self.assertEqual(self.totals(), {"pings": 1})


class Limits(harness.TallyTest):
    daemon_options = None

    def start_within(self, limit, value):
        self.start_daemon(preexec_fn=lambda: resource.setrlimit(limit, (value, value)))

    def test_a_new_consumer_is_refilled_with_few_descriptors_to_spare(self):
        self.start_within(resource.RLIMIT_NOFILE, 800)
        self.count_pings("--buffer-ownership=process")
        for number in range(23):
            self.channel(f"c{number}", "--buffer-ownership=process")
            self.count("pings", "app:ping", channel=f"c{number}")
        for _ in range(30):
            self.launch("ping", 1)
        consumer = self.consumer_pid()
        os.kill(consumer, signal.SIGKILL)
        harness.wait_for_exit(consumer)
        self.assertEqual(self.sql("SELECT SUM(value) FROM vmap"), [(24 * 30,)])

    def test_a_file_size_limit_fails_the_attach_and_not_the_daemon(self):
        self.start_within(resource.RLIMIT_FSIZE, 4 << 20)
        self.count_pings()
        self.emit("ping", 1)
        self.assertEqual(self.drops(), {"failed-attach": 1})
        self.assertIn("File too large", self.daemon.log.read_text())


class Triggers(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.count_pings()

    def watch(self, channel, *action):
        self.ctl("add-trigger", "--condition=map-value-ge", "--session=s", f"--channel={channel}",
                 "--key=pings", "--threshold=1", *action)

    def test_sigterm_is_clean_with_reads_in_the_queue(self):
        self.channel("empty")
        self.launch("ping", 1)
        self.watch("c", "--action=notify")
        self.watch("empty", "--action=notify")
        consumer = self.consumer_pid()
        os.kill(consumer, signal.SIGSTOP)
        try:
            # This queues a check of each channel, behind a consumer that does not answer.
            self.ctl("stop", "s")
            self.daemon.terminate()
            self.eventually((self.rundir / "control.sock").exists, False)
        finally:
            os.kill(consumer, signal.SIGCONT)
        self.assertEqual(self.daemon.wait(harness.PATIENCE), 0)

    def test_a_threshold_does_not_add_to_a_stopped_session(self):
        self.emit("ping", 1)
        self.ctl("stop", "s")
        self.watch("c", *self.increment("alerts"))
        self.ctl("clear", "s")
        self.assertEqual(self.totals(), {"pings": 0})

    def test_an_administrator_is_told_whose_session_it_is(self):
        self.ctl("create", "theirs", user=harness.ALICE)
        warning = self.execute("tallyctl", "add-trigger", "--condition=process-exited",
                               "--action=stop-session", "theirs").stderr
        self.assertIn(f"belongs to user {harness.ALICE}", warning)

    def test_a_slow_listener_learns_of_every_notification(self):
        starts, actions = 20, 1000
        self.ctl("add-trigger", "--condition=session-started", *["--action=notify"] * actions)
        listener = self.spawn("tallyctl", "listen", stderr=subprocess.STDOUT)
        self.assertIn("listening", harness.read_line(listener.stdout))
        with harness.stopped(listener.pid):
            for _ in range(starts):
                self.ctl("stop", "s")
                self.ctl("start", "s")
        heard, missed, rest = 0, 0, b""
        while heard + missed < starts * actions:
            self.assertTrue(select.select([listener.stdout], [], [], harness.PATIENCE)[0])
            *lines, rest = (rest + os.read(listener.stdout.fileno(), 1 << 16)).split(b"\n")
            heard += len(lines)
            missed += sum(int(word.removeprefix(b"missed=")) for line in lines
                          for word in line.split() if word.startswith(b"missed="))
        self.assertGreater(missed, 0)
        self.assertEqual(heard + missed, starts * actions)


class LateModules(harness.TallyTest):
    def test_events_of_a_module_that_never_attached_are_not_taken_for_counted_ones(self):
        self.count_pings()
        self.count("work", "plugin:work")
        app = self.launch("ping", 1)
        with harness.stopped(self.daemon.pid):
            app.do("plugin", 3, harness.PROGRAM_FOLDERS[-1] / "libplugin.so")
        self.eventually(self.drops, {"failed-attach": 3})
