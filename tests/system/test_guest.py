"""libtally as a guest: exact in whatever a program does, and of no harm to it."""

import errno
import mmap
import os
import re
import signal
import struct
import time
import unittest
from pathlib import Path

import features
import harness
from harness import IMPATIENTLY, PATIENTLY

PLUGIN = harness.BUILD / "tests/system/programs/libplugin.so"
GENERATION_CLOSED = 8


class Processes(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.count_pings("--buffer-ownership=process")

    def test_a_child_counts_in_its_own_group_however_it_was_made(self):
        app = self.launch("ping", 1)
        for made, call in enumerate(["children", "_Fork", "clone"], 1):
            with self.subTest(call):
                app.do(call, 2, "ping", 50, "ping", 1)
                self.wait_for_retirement(living=1)
                self.assertEqual(self.by_group(), {("user-per-process", "pings"): 1 + made,
                                                   ("shared", "pings"): 100 * made})

    @harness.not_under_tsan
    def test_a_child_of_vfork_attaches_its_parent_and_counts_there(self):
        app = self.launch("vfork", "ping", 2)
        self.assertEqual(self.sql("SELECT owner_id FROM groups WHERE type != 'shared'"),
                         [(app.pid,)])
        app.do("ping", 30)
        self.count("again", "app:ping")
        app.do("vfork", "ping", 400, "ping", 5000)
        self.assertEqual(self.by_group(), {("user-per-process", "pings"): 5432,
                                           ("user-per-process", "again"): 5400,
                                           ("shared", "pings"): 0, ("shared", "again"): 0})
        self.assertEqual(self.drops(), {})

    def test_a_child_that_emits_nothing_has_no_group(self):
        app = self.launch("ping", 1)
        app.begin("children", 1, "await")
        self.eventually(lambda: len(harness.children_of(app.pid)), 1)
        self.assertEqual(self.sql("SELECT owner_id FROM groups WHERE type != 'shared'"),
                         [(app.pid,)])
        app.resume()

    def test_exec_ends_one_group_and_begins_another(self):
        app = self.launch("ping", 7, "exec")
        app.do("ping", 30)
        self.eventually(self.by_group, {("user-per-process", "pings"): 30, ("shared", "pings"): 7})

    def test_the_child_of_daemon_3_counts_in_its_own_group(self):
        app = self.launch("ping", 3, "daemon", "ping", 40)
        self.eventually(self.by_group, {("user-per-process", "pings"): 40, ("shared", "pings"): 3})
        [(child,)] = self.sql("SELECT owner_id FROM groups WHERE type != 'shared'")
        self.assertNotEqual(child, app.pid)
        app.finish()
        harness.wait_for_exit(child)

    def test_a_fork_while_another_thread_attaches_hangs_nobody(self):
        app = self.launch()
        with harness.stopped(self.daemon.pid):
            app.begin("during", "ping", 1, "both", "await",
                      "children", 1, "both", "ping", 5, "both", "await", "attach")
            self.eventually(lambda: harness.sockets_of(app.pid), 1)
            app.begin()
            self.eventually(lambda: len(harness.children_of(app.pid)), 1)
        total = 5 + int(app.resume())
        app.finish()
        self.assertEqual((self.totals(), self.drops()), ({"pings": total}, {}))

    def test_threads_that_all_begin_at_once_lose_nothing(self):
        self.emit("threads", 32, "ping", 10)
        self.assertEqual(self.totals(), {"pings": 320})

    def test_busy_threads_are_exact_while_other_rules_change(self):
        app = self.launch()
        app.begin("during", "threads", 3, "ping", 100_000, "await")
        for number in range(4):
            self.count(f"other{number}", "app:ping", name="other")
            self.ctl("remove-trigger", "other")
        total = 300_000 * int(app.resume())
        self.assertEqual(self.totals()["pings"], total)


class Harmlessness(harness.TallyTest):
    def test_it_leaves_no_thread_descriptor_or_signal_state(self):
        def footprint():
            status = Path(f"/proc/{app.pid}/status").read_text()
            return (harness.held_open(app.pid),
                    re.findall(r"^(?:Threads|SigBlk|SigIgn|SigCgt):.*", status, re.MULTILINE))

        self.count_pings()
        app = self.launch()
        before = footprint()
        app.do("ping", 1)
        self.assertEqual(footprint(), before)
        self.assertEqual(self.totals(), {"pings": 1})

    def test_it_does_not_attach_before_the_first_event(self):
        self.count_pings()
        app = self.launch()
        self.assertNotIn(str(self.rundir), Path(f"/proc/{app.pid}/maps").read_text())
        self.assertEqual(self.totals(), {})

    def test_errno_is_kept(self):
        self.count_pings()
        self.count("items", "app:item", "--by=colour", "--by=$ctx.procname")
        self.assertEqual(self.emit("errno", "ping", 1, "errno", "item", 3), "1234 1234")

    def test_fields_are_evaluated_only_when_a_rule_needs_one(self):
        self.session()
        app = self.launch()
        self.assertEqual(app.do("lazy", 5), "0")
        self.count("all", "app:lazy")
        self.count("mine", "app:lazy", rule=["--filter=$ctx.vpid > 0"])
        self.assertEqual(app.do("lazy", 5), "0")
        self.count("late", "app:lazy", rule=["--filter=calls > 3"])
        self.count("sum", "app:lazy", "--amount=calls")
        self.assertEqual(app.do("lazy", 5), "5")
        self.assertEqual(self.totals(), {"all": 10, "mine": 10, "late": 2, "sum": 15})

    def test_descriptors_reused_after_closefrom_are_left_alone(self):
        file = self.dir / "file"
        file.write_text("the program's own")
        self.count_pings()
        app = self.launch("ping", 1, "reopen", file)
        before = harness.held_open(app.pid)
        self.count("again", "app:ping")
        app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 21, "again": 20})
        self.assertEqual(harness.held_open(app.pid), before)
        self.assertEqual(file.read_text(), "the program's own")

    @features.needs(features.user_namespaces)
    def test_a_user_namespace_can_be_entered_after_an_event(self):
        self.count_pings()
        self.assertEqual(self.launch("ping", 1).do("unshare", "ping", 1), "0")
        self.assertEqual(self.totals(), {"pings": 2})

    def test_a_signal_handler_can_emit_the_first_event(self):
        self.count_pings()
        self.emit("interrupts", 50, "ping", 1, "name", "allocates")
        self.assertEqual(self.totals(), {"pings": 50})

    def test_a_signal_handler_s_first_event_keeps_errno(self):
        self.count_pings()
        *errnos, _ = self.emit("interrupts", 5, "errno", "ping", 1, "ping", 0).split()
        self.assertEqual(errnos, ["1234"] * 5)
        self.assertEqual(self.totals(), {"pings": 5})

    def test_a_signal_handler_can_interrupt_events(self):
        self.session()
        self.count("all", "app:item")
        self.count("by", "app:item", "--by=colour")
        rounds = 500 + int(self.emit("interrupts", 500, "item", 3, "item", 3))
        self.assertEqual(self.totals(), {"all": 3 * rounds, 'by{colour="red"}': rounds,
                                         'by{colour="green"}': rounds, 'by{colour="blue"}': rounds})


class Plugins(harness.TallyTest):
    def test_loading_and_unloading_beside_a_busy_thread_is_exact(self):
        self.count_pings()
        self.count("{event_name}", "plugin:*")
        rounds = int(self.emit("during", "ping", 1000, "plugin", 200, PLUGIN))
        self.assertEqual(self.totals(), {"pings": 1000 * rounds, "plugin:load": 200,
                                         "plugin:work": 200, "plugin:unload": 200})

    def test_loading_and_unloading_does_not_grow_the_process(self):
        if harness.SANITIZERS:
            self.skipTest("the sanitizer holds on to freed memory")

        def size_after(rounds):
            app.do("during", "ping", 1000, "plugin", rounds, PLUGIN)
            return Path(f"/proc/{app.pid}/statm").read_text().split()[0]

        self.session()
        self.count("{event_name}", "*")
        app = self.launch("ping", 1)
        self.assertEqual(size_after(5), size_after(200))


# More events than a process lets pass before it looks for the kernel's clock.
MANY = 10_000


class AbsentDaemon(harness.TallyTest):
    daemon_options = None

    def wait_until_counted(self, app):
        """The library looks for a daemon once a second."""
        def probe():
            app.do("ping", 1)
            return self.totals().get("pings", 0) > 0

        self.eventually(probe)
        self.ctl("clear")

    def test_without_a_daemon_events_do_nothing(self):
        result = self.execute("workload", "errno", "ping", 1000, "lazy", 5, "attach")
        self.assertEqual((result.stdout.split(), result.stderr),
                         (["1234", "0", str(-errno.ENOENT)], ""))
        self.assertFalse(self.rundir.exists())

    @features.needs(features.strace)
    @unittest.skipIf(harness.SANITIZERS, "the leak checker cannot run under ptrace")
    def test_without_a_daemon_a_process_looks_for_one_once_in_each_second(self):
        began = int(time.time())
        calls = self.execute("strace", "--trace=connect", "workload", "ping", 1000).stderr
        # One more for the second that had begun, and one since libc's time() lags by a tick.
        self.assertIn(calls.count("attach.sock"), range(1, int(time.time()) - began + 3))

    def test_a_daemon_that_starts_later_is_found(self):
        app = self.launch("ping", 1)
        self.start_daemon()
        self.count_pings()
        self.wait_until_counted(app)
        app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 20})

    def test_a_busy_process_finds_one_too(self):
        """Its sites have come to wait for the kernel's next second, with no call."""
        app = self.launch("ping", MANY, "lazy", MANY)
        self.assertEqual(app.do("lazy", 5), "0")
        self.start_daemon()
        self.count_pings()
        self.wait_until_counted(app)
        app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 20})

    def test_a_busy_process_loses_no_event_to_a_daemon_that_comes_back(self):
        self.start_daemon()
        self.count_pings()
        app = self.launch("ping", 1)
        self.stop_daemon()
        app.do("ping", MANY)
        self.start_daemon()
        self.ctl("clear")
        app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 20})

    def test_a_process_outlives_its_daemon_and_finds_the_next(self):
        self.start_daemon()
        self.count_pings()
        app = self.launch("ping", 1)
        self.stop_daemon()
        app.do("ping", 1)
        self.start_daemon()
        self.wait_until_counted(app)
        app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 20})

    def test_a_process_counts_again_in_a_group_that_outlasted_a_daemon_s_farewell(self):
        self.start_daemon()
        self.count_pings()
        app = self.launch("ping", 1)
        # As if it had been killed while stopping, just after it told the processes so.
        harness.end(self.daemon)
        with open(self.rundir / "generation", "r+b") as file:
            for page in range(0, file.seek(0, os.SEEK_END), mmap.PAGESIZE):
                os.pwrite(file.fileno(), struct.pack("=Q", GENERATION_CLOSED), page)
        app.do("attach")
        self.start_daemon()
        self.assertEqual(app.do("attach", "ping", 20), "0")
        self.assertEqual(self.totals(), {"pings": 21})


class StoppedDaemon(harness.TallyTest):
    def test_programs_go_on_without_it_and_report_what_they_missed(self):
        self.count_pings()
        apps = [self.launch(*IMPATIENTLY) for _ in range(50)]
        with harness.stopped(self.daemon.pid):
            for app in apps:
                app.begin("errno", "ping", 7)
            self.assertEqual([app.wait() for app in apps], ["1234"] * 50)
        # Half report as they attach again, and half as they exit.
        for app in apps[:25]:
            self.assertEqual(app.do(*PATIENTLY, "attach", "ping", 1), "0")
        for app in apps[25:]:
            app.finish()
        self.eventually(self.drops, {"failed-attach": 350})
        self.assertEqual(self.totals(), {"pings": 25})

    def test_programs_that_start_and_end_meanwhile_report_what_they_missed(self):
        del self.env["TALLY_ATTACH_TIMEOUT_MS"]
        self.count_pings()
        with harness.stopped(self.daemon.pid):
            programs = [self.spawn("workload", "ping", 7) for _ in range(50)]
            self.assertEqual([program.wait(harness.PATIENCE) for program in programs], [0] * 50)
        self.eventually(self.drops, {"failed-attach": 350})
        self.assertFalse(any(self.totals().values()))

    def test_a_process_keeps_its_old_rules_and_reports_that(self):
        self.count_pings()
        app = self.launch("ping", 1)
        self.count("new", "app:ping")
        with harness.stopped(self.daemon.pid):
            app.do(*IMPATIENTLY, "ping", 20)
        app.do(*PATIENTLY, "attach", "ping", 300)
        self.assertEqual(self.totals(), {"pings": 321, "new": 300})
        self.assertEqual(self.drops(), {"outdated-rules": 20})

    def test_a_process_waits_as_long_as_its_environment_says_unless_that_is_nonsense(self):
        self.count_pings()
        waits = [self.launch("timeout", text) for text in ("1", "0", "-5", "9000s", "9" * 30)]
        patient = self.launch("clearenv")
        with harness.stopped(self.daemon.pid):
            patient.begin("ping", 7)
            self.eventually(lambda: harness.sockets_of(patient.pid), 1)
            for app in waits:
                app.begin("attach")
            self.assertEqual({app.wait() for app in waits}, {str(-errno.ETIMEDOUT)})
        patient.wait()
        self.assertEqual((self.totals(), self.drops()), ({"pings": 7}, {}))

    def test_a_stopped_application_holds_up_no_command(self):
        self.count_pings()
        app = self.launch("ping", 4)
        with harness.stopped(app.pid):
            self.ctl("stop")
            self.ctl("start")
            self.assertEqual(self.totals(), {"pings": 4})


class Freezing(harness.TallyTest):
    def test_a_frozen_process_counts_by_its_last_rules_inside_a_sandbox(self):
        self.count_pings()
        self.count("items", "app:item", "--by=n")
        app = self.launch()
        self.assertEqual(app.do("freeze", "sandbox", "ping", 1), "0")
        self.count("new", "app:ping")
        app.do("ping", 20, "item", 1)
        self.assertEqual(self.totals(), {"pings": 21, 'items{n="0"}': 1, "new": 0})

    @unittest.skipIf(harness.SANITIZERS, "the sanitizers make system calls of their own")
    def test_a_frozen_process_needs_no_system_call_whatever_the_daemon_does(self):
        self.count_pings()
        self.count("items", "app:item", "--by=n")
        app = self.launch()
        if app.do("freeze", "strict") != "0 0":
            self.skipTest("cannot enter seccomp's strict mode")
        self.count("new", "app:ping")
        app.do("ping", 20, "item", 2)
        self.assertEqual(self.totals(),
                         {"pings": 20, 'items{n="0"}': 1, 'items{n="1"}': 1, "new": 0})
        self.stop_daemon()
        self.assertEqual(app.do("ping", 1, "item", 3, "attach"), str(-errno.EPERM))

    def test_a_rule_that_a_frozen_process_lacks_is_partial_while_that_lives(self):
        self.count_pings()
        app = self.launch("freeze")
        self.count("new", "app:ping")
        for _ in range(2):
            app.do("ping", 2)
            self.assertRegex(self.ctl("show-maps", "--reset"),
                             r"(?s)\nnew +0 +partial[^\n]*\npings +2\n.*tally_freeze")
        app.finish()
        self.eventually(lambda: "partial" in self.ctl("show-maps", "--reset"), False)

    def test_the_sandbox_does_kill_a_process_that_did_not_freeze(self):
        self.count_pings()
        self.emit("sandbox", "ping", 1, status=-signal.SIGSYS)

    def test_a_frozen_process_s_children_count_in_its_group(self):
        self.count_pings("--buffer-ownership=process")
        self.launch("freeze", "sandbox", "children", 3, "ping", 10)
        self.assertEqual(self.by_group(),
                         {("user-per-process", "pings"): 30, ("shared", "pings"): 0})
