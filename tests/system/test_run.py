"""tallyctl run."""

import contextlib
import fcntl
import os
import resource
import shutil
import signal
import sys
import termios
from pathlib import Path

import harness

OWN_FAILURE = 125
USUAL_EVENTS = {"task-clock", "context-switches", "cpu-migrations", "page-faults", "cycles",
                "instructions", "branches", "branch-misses"}
# Emits three events, says so, and waits.
LINGER = ["sh", "-c", "workload ping 3; echo ready; exec cat"]


class Run(harness.TallyTest):
    daemon_options = None

    def tearDown(self):
        self.assertEqual(os.listdir(self.env["TMPDIR"]), [])

    def run_command(self, *arguments, **options):
        return self.execute("tallyctl", "run", *arguments, **options)

    def query(self, query, *arguments, **options):
        script = self.run_command("--format=sqlite", *arguments, **options).stderr
        with contextlib.closing(harness.load_export(script)) as database:
            return database.execute(query).fetchall()

    def counted(self, *arguments, **options):
        return dict(self.query("SELECT key, SUM(value) FROM vmap GROUP BY 1",
                               *arguments, **options))

    def linger(self, **options):
        process = self.spawn("tallyctl", "run", "--user=app:ping", "--", *LINGER, **options)
        self.assertEqual(harness.read_line(process.stdout), "ready\n")
        return process

    def assert_reported(self, process, number):
        self.assertEqual(process.wait(harness.PATIENCE), 128 + number)
        self.assertRegex(process.log.read_text(), rf"(?s)signal {number}.*\napp:ping +3\n")

    def test_by_default_every_user_event_and_the_usual_perf_events_are_counted(self):
        counted = self.counted("workload", "ping", 3, "slow", 2)
        self.assertEqual((counted["app:ping"], counted["disk:slow"]), (3, 2))
        self.assertEqual({key for key in counted if ":" not in key}, USUAL_EVENTS)

    def test_descendants_are_counted_once_under_overlapping_globs(self):
        self.assertEqual(self.counted("--user=app:ping", "--user=app:pi*", "--", "sh", "-c",
                                      "cd /; workload ping 1; workload children 2 ping 10"),
                         {"app:ping": 21})

    def test_perf_events_are_those_of_the_command_and_its_descendants(self):
        command = ["workload", "children", 2, "touch", 10000]
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        self.execute(*command)
        expected = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before
        counted = self.counted("--pmu=page-faults,page-faults", *command)
        self.assertEqual(list(counted), ["page-faults"])
        if counted["page-faults"] is None:
            self.skipTest("this user cannot count page faults")
        self.assertAlmostEqual(counted["page-faults"], expected, delta=expected * 0.05)

    def test_a_unit_is_for_the_perf_events_if_there_are_no_others(self):
        text = self.run_command("--pmu=page-faults", "--unit=pages", "true").stderr
        if "not counted" in text:
            self.skipTest("this user cannot count page faults")
        self.assertRegex(text, r"page-faults +\d+ +pages")
        self.assertNotIn("user event", text)

    def test_filters_labels_and_amounts_apply_to_the_user_events(self):
        self.assertEqual(self.counted("--user=app:item", "--filter=n > 1", "--by=colour",
                                      "--amount=n", "workload", "item", 6),
                         {'app:item{colour="red"}': 3, 'app:item{colour="green"}': 4,
                          'app:item{colour="blue"}': 7})

    def test_a_histogram_is_drawn(self):
        self.assertIn("app:item: count 10, sum 45", self.run_command(
            "--user=app:item", "--histogram=n", "--buckets=4,9", "workload", "item", 10).stderr)

    def test_the_result_goes_to_stderr_or_where_it_is_told(self):
        command = ["--user=app:ping", "workload", "ping", 2]
        table = r"exited with status 0 after [\d.]+ s\n\nUser events\nKEY +VALUE\napp:ping +2\n$"
        result = self.run_command(*command)
        self.assertRegex(result.stderr, table)
        self.assertEqual(result.stdout, "")
        self.assertRegex(self.run_command("--output=-", *command).stdout, table)
        self.assertEqual(self.run_command("--output=file", *command).stderr, "")
        self.assertRegex((self.dir / "file").read_text(), table)

    def test_a_result_that_cannot_be_written_is_a_failure(self):
        self.assertIn("/dev/full", self.run_command("--user=*", "--output=/dev/full", "true",
                                                    status=OWN_FAILURE).stderr)

    def test_the_exit_status_is_the_commands(self):
        (self.dir / "plain").touch()
        self.run_command("--user=*", "sh", "-c", "exit 42", status=42)
        self.run_command("--user=*", "sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL)
        self.assertIn("./plain", self.run_command("--user=*", "./plain", status=126).stderr)
        self.assertIn("./absent", self.run_command("--user=*", "./absent", status=127).stderr)

    def test_bad_input_is_refused_before_the_command_starts(self):
        for option, cause in [("--pmu=page-fualts", "page-faults"), ("--pmu=cs,", "empty"),
                              ("--filter=n <", "^"), ("--buckets=1", "--histogram"),
                              ("--format=xml", "sqlite"), ("--output=no/such", "no/such")]:
            result = self.run_command(option, "touch", "started", status=OWN_FAILURE)
            self.assertIn(cause, result.stderr)
        self.assertFalse((self.dir / "started").exists())

    def test_a_missing_daemon_program_is_named(self):
        alone = shutil.copy(harness.BUILD / "ctl/tallyctl", self.make_folder("alone"))
        result = self.execute(alone, "run", "true", status=OWN_FAILURE, env={
            "PATH": "/nowhere", "LD_LIBRARY_PATH": str(harness.BUILD / "libctl/control")})
        self.assertIn("cannot start tally-sessiond", result.stderr)

    def test_a_rule_that_counts_nothing_is_explained(self):
        for arguments, cause in [
            (["--user=app:pnig", "workload", "ping", 1], "app:pnig.*app:ping"),
            (["--user=app:item", "--by=color", "workload", "item", 1], "color.*colour"),
            (["--user=app:item", "--filter=n > 5", "workload", "item", 1], "filter"),
            (["--user=*", "true"], "instrumented"),
        ]:
            self.assertRegex(self.run_command(*arguments).stderr, f"warning: .*{cause}")

    def test_a_warning_does_not_spoil_a_script_on_stderr(self):
        self.assertEqual(self.counted("--user=app:pnig", "workload", "ping", 1), {})

    def test_the_command_keeps_its_streams_signals_and_descriptors(self):
        def arrange():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

        for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"],
                        ["cat"]):
            options = {"input": "text", "preexec_fn": arrange}
            self.assertEqual(self.run_command("--user=*", "-o", "file", *command, **options).stdout,
                             self.execute(*command, **options).stdout)

    def test_ctrl_c_still_prints_the_result(self):
        keyboard, terminal = os.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        process = self.linger(stdin=terminal, start_new_session=True,
                              preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.write(keyboard, b"\x03")
        self.assert_reported(process, signal.SIGINT)

    def test_a_signal_to_tallyctl_alone_is_passed_on(self):
        process = self.linger()
        process.terminate()
        self.assert_reported(process, signal.SIGTERM)

    def test_the_report_names_the_program_behind_env(self):
        report = self.execute("tallyctl", "run", "--", "env", "A=b", "true").stderr
        self.assertIn("\ntrue exited with status 0", report)

    def test_sigterm_to_the_whole_group_spares_the_daemon(self):
        process = self.linger(start_new_session=True)
        os.killpg(process.pid, signal.SIGTERM)
        self.assert_reported(process, signal.SIGTERM)

    def further_signals(self, send, *prefix):
        """Calls @send(tallyctl), and counts the SIGUSR1s that the command reports after that."""
        script = ("import signal; both = {signal.SIGUSR1, signal.SIGUSR2}\n"
                  "signal.pthread_sigmask(signal.SIG_BLOCK, both); print('ready', flush=True)\n"
                  "while signal.sigwait(both) == signal.SIGUSR1: print('got', flush=True)")
        process = self.spawn("tallyctl", "run", "--user=*", "--", *prefix,
                             sys.executable, "-Sc", script, start_new_session=True)
        harness.read_line(process.stdout)
        send(process)
        os.kill(process.pid, signal.SIGUSR2)
        lines = process.stdout.read().split()
        self.assertEqual(process.wait(), 0)
        return len(lines)

    def test_a_signal_to_the_whole_group_reaches_the_command_once(self):
        def send(process):
            # Held back, tallyctl cannot have its own signal merge with one that is pending.
            with harness.stopped(process.pid):
                os.killpg(process.pid, signal.SIGUSR1)
                self.assertEqual(harness.read_line(process.stdout), "got\n")

        self.assertEqual(self.further_signals(send), 0)

    @harness.needs("setsid")
    def test_a_signal_to_the_group_is_passed_on_to_a_command_that_has_left_it(self):
        self.assertEqual(self.further_signals(
            lambda process: os.killpg(process.pid, signal.SIGUSR1), "setsid"), 1)

    def test_no_helper_of_tallyctl_answers_to_its_name(self):
        process = self.linger()
        for pid in harness.children_of(process.pid):
            for name in ("comm", "cmdline"):
                path = Path(f"/proc/{pid}/{name}")
                self.eventually(lambda: "tallyctl" in path.read_text(), False)
        process.terminate()
        self.assert_reported(process, signal.SIGTERM)

    def daemon_of(self, process):
        [pid] = [pid for pid in harness.children_of(process.pid)
                 if Path(f"/proc/{pid}/comm").read_text() == "tally-sessiond\n"]
        return pid

    def test_the_daemon_cleans_up_after_tallyctl_is_killed(self):
        process = self.linger()
        daemon = self.daemon_of(process)
        process.kill()
        harness.wait_for_exit(daemon)

    def test_tallyctl_cleans_up_after_the_daemon_is_killed(self):
        process = self.linger()
        daemon = self.daemon_of(process)
        [consumer] = harness.children_of(daemon)
        os.kill(daemon, signal.SIGKILL)
        harness.wait_for_exit(consumer)
        process.stdin.close()
        self.assertEqual(process.wait(harness.PATIENCE), OWN_FAILURE)

    def test_the_users_own_daemon_and_home_are_left_alone(self):
        self.run_command("--user=*", "true")
        self.assertFalse(self.rundir.exists() or Path(self.env["TALLY_STATEDIR"]).exists())
        self.assertEqual(os.listdir(self.home), [])

    def test_it_needs_no_root(self):
        counted = self.counted("workload", "ping", 3, user=harness.ALICE)
        self.assertEqual(counted["app:ping"], 3)
        self.assertLessEqual(USUAL_EVENTS, set(counted))

    def test_a_descendant_with_an_environment_of_its_own_is_counted(self):
        counted = self.counted("sh", "-c", "workload ping 1; env -u TALLY_RUNDIR workload ping 10")
        self.assertEqual(counted["app:ping"], 11)

    @harness.needs("setpriv")
    @harness.needs_root
    def test_a_descendant_that_becomes_another_user_is_counted(self):
        self.emit("ping", 0, user=harness.ALICE)
        stage = self.dir / "stage"
        for temporary in self.env["TMPDIR"], str(self.make_folder("private", mode=0o700)):
            self.assertEqual(self.query(
                "SELECT owner_id, SUM(value) FROM vmap WHERE value GROUP BY 1", "--user=app:ping",
                "setpriv", f"--reuid={harness.ALICE}", stage / "workload", "ping", 4,
                env={"LD_LIBRARY_PATH": str(stage), "TMPDIR": temporary}, umask=0o077),
                [(harness.ALICE, 4)])

    def unprivileged(self):
        """Options for a user who may not count what happens in the kernel."""
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2:
            self.skipTest("anybody may count kernel events here")
        return {"user": harness.ALICE} if os.geteuid() == 0 else {}

    def test_uncountable_events_are_shown_as_such_with_one_cause(self):
        text = self.run_command("--pmu=context-switches,cpu-migrations", "true",
                                **self.unprivileged()).stderr
        self.assertRegex(text, r"context-switches +not counted +\[1\]\n"
                               r"cpu-migrations +not counted +\[1\]\n\[1\] .*paranoid.*\n$")

    def test_an_uncountable_event_is_null_in_sql_and_has_a_note(self):
        [(value, quality, note)] = self.query(
            "SELECT DISTINCT value, quality, note FROM entries JOIN key_notes USING (key_id)",
            "--pmu=context-switches", "true", **self.unprivileged())
        self.assertEqual((value, quality), (None, "not-counted"))
        self.assertIn("paranoid", note)

    def test_an_event_counted_in_part_is_marked(self):
        text = self.run_command("--pmu=page-faults", "true", **self.unprivileged()).stderr
        if "not counted" in text:
            self.skipTest("this user cannot count page faults")
        self.assertRegex(text, r"page-faults +\d+ +partial \[1\]\n\[1\] .*user")
