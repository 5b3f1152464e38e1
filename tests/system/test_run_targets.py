"""tallyctl run on what is running already, with several questions, and with perf stat's habits."""

import contextlib
import ctypes
import json
import os
import re
import signal
import statistics
import sys
from pathlib import Path

import cgroups
import features
import harness
from restarts import RestartTest
from tracing import needs_bpf

OWN_FAILURE = 125
FAILING = ["--syscall-exit=lseek", "--filter=errno != 0", "--by=errno"]
FAILED_SEEKS = 'lseek{errno="EBADF"}'

# Once its input ends, the target leaves an orphan that pings, and so does the target's sibling.
REAPER = """
import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
gate, opener = os.pipe()
if not (target := os.fork()):
    sys.stdin.read()
    if not os.fork():
        os.read(gate, 1)
        os.execlp("workload", "workload", "ping", "7")
    os._exit(0)
print(target, flush=True)
os.wait()
os.write(opener, b"!")
subprocess.run(["workload", "ping", "100"], check=True)
os.wait()
"""


def forgo_bpf():
    for capability in 21, 39:  # CAP_SYS_ADMIN and CAP_BPF
        ctypes.CDLL(None).prctl(24, capability)  # PR_CAPBSET_DROP


def values_of(document):
    """{channel: {key: value}}, without zeros and empty channels."""
    channels = {channel["name"]: {key["key"]: key["value"] for key in channel["keys"]
                                  if key["value"]} for channel in document["channels"]}
    return {name: keys for name, keys in channels.items() if keys}


class Asking:
    def ask(self, *arguments, form="json", **options):
        """Starts a run, and returns once it counts."""
        run = self.spawn("tallyctl", "run", f"--format={form}", *arguments, **options)
        self.eventually(lambda: "Counting" in run.log.read_text() or run.poll() is not None)
        self.assertIsNone(run.poll(), run.log.read_text())
        return run

    def output_of(self, run, interrupt=True):
        if interrupt:
            run.send_signal(signal.SIGINT)
        harness.wait_readable(run.stdout, "the result")
        text = run.stdout.read()
        self.assertEqual(run.wait(harness.PATIENCE), 0, run.log.read_text())
        return text

    def answer(self, run, interrupt=True):
        return values_of(json.loads(self.output_of(run, interrupt)))

    def of_command(self, *arguments, **options):
        return json.loads(self.ctl("run", "--format=json", "--output=-", *arguments, **options))

    def cgroup(self, name=None):
        cgroup = self.enterContext(cgroups.temporary())
        if name:
            cgroup = cgroup / name
            cgroup.mkdir()
        return cgroup

    def launch_in(self, cgroup):
        app = self.launch()
        self.addCleanup(app.kill)
        (cgroup / "cgroup.procs").write_text(str(app.pid))
        return app

    def launch_family(self):
        """A shell, and a workload that is its child."""
        shell = self.spawn("sh", "-c", "workload; :")
        child = harness.Workload(shell)
        child.do("ping", 1)
        return child


class WithoutDaemon(Asking, harness.TallyTest):
    daemon_options = None

    def tearDown(self):
        self.assertEqual(os.listdir(self.env["TMPDIR"]), [])


@needs_bpf
class KernelTargets(WithoutDaemon):
    def test_a_process_counts_with_its_present_and_future_descendants_until_ctrl_c(self):
        family, stranger = self.launch_family(), self.launch()
        run = self.ask("-p", family.pid, *FAILING)
        family.do("seek", 1, 0, 0, "threads", 2, "seek", 10, 0, 0, "children", 2, "seek", 100, 0, 0)
        stranger.do("seek", 1000, 0, 0)
        self.assertEqual(self.answer(run), {"syscall-exit": {FAILED_SEEKS: 221}})

    def test_the_run_ends_with_its_process(self):
        app = self.launch()
        run = self.ask("-p", app.pid, *FAILING, form="table")
        app.do("seek", 3, 0, 0)
        app.finish()
        self.assertRegex(self.output_of(run, interrupt=False),
                         rf"(?s)PID {app.pid} \(workload\) .* until it ended.*lseek +EBADF +3\n")

    def test_a_service_goes_by_its_name_and_the_run_ends_with_it(self):
        unit = f"tally-test-{os.getpid()}"
        app, stranger = self.launch_in(self.cgroup(f"{unit}.service")), self.launch()
        self.assertIn(f"did you mean '{unit}'", self.refused("run", f"--service=x{unit}"))
        run = self.ask(f"--service={unit}", *FAILING)
        app.do("seek", 3, 0, 0)
        stranger.do("seek", 10, 0, 0)
        app.finish()
        self.assertEqual(self.answer(run, interrupt=False), {"syscall-exit": {FAILED_SEEKS: 3}})

    def test_a_cgroup_that_begins_empty_counts_until_it_is_removed(self):
        cgroup = self.cgroup("jobs")
        run = self.ask(f"--cgroup={cgroup}", *FAILING)
        for count in 1, 10:
            app = self.launch_in(cgroup)
            app.do("seek", count, 0, 0)
            app.finish()
        cgroups.remove(cgroup)
        self.assertEqual(self.answer(run, interrupt=False), {"syscall-exit": {FAILED_SEEKS: 11}})

    def test_the_machine_counts_while_a_command_runs(self):
        mark = 7_000_000_000 + os.getpid()
        document = self.of_command("-a", "--syscall=lseek", f"--filter=offset == {mark}",
                                   "workload", "seek", 4, mark, 0)
        self.assertEqual((document["target"], values_of(document)),
                         ("the whole machine", {"syscall": {"lseek": 4}}))

    def test_each_question_has_its_own_filter_and_labels(self):
        app = self.launch()
        run = self.ask("-p", app.pid, "--syscall=lseek", "--filter=whence == 1", "--by=offset",
                       "--syscall=lseek", "--filter=whence == 2", "--amount=offset", "--key=far",
                       "--type=syscall:exit", "--name=lsee*", "--exclude-name=x", "--by=errno",
                       "--rules=failing-syscalls", "--filter=errno == 9")
        app.do("seek", 2, 5, 1, "seek", 3, 100, 2)
        self.assertEqual(self.answer(run), {
            "syscall": {'lseek{offset="5"}': 2},
            "syscall-2": {"far": 300},
            "kernel-syscall-exit": {FAILED_SEEKS: 5},
            "failures": {'lseek{procname="workload",errno="EBADF"}': 5},
        })

    def test_intervals_come_as_it_goes_and_add_up_to_the_total(self):
        app = self.launch()
        run = self.ask("-p", app.pid, "--syscall=lseek", "--interval=20ms")
        app.do("seek", 6, 0, 0)
        seen = 0
        while seen < 6:
            [channel] = json.loads(harness.read_line(run.stdout))["channels"]
            seen += sum(key["value"] for table in channel["tables"] for key in table["keys"])
        last = json.loads(self.output_of(run).splitlines()[-1])
        self.assertEqual((seen, values_of(last)), (6, {"syscall": {"lseek": 6}}))

    def test_no_rule_counts_while_later_ones_are_being_attached(self):
        """The run's own consumer descends from this process, and opens each tracepoint."""
        run = self.ask("-p", os.getpid(), "--syscall=perf_event_open", "--and",
                       "--tracepoint=sched:sched_kthread_stop*")
        self.assertEqual(self.answer(run), {})

    def test_a_mistaken_field_is_told_before_counting_begins(self):
        run = self.ask("-p", self.launch().pid, "--syscall=close", "--by=comm")
        self.assertRegex(run.log.read_text(), r"(?s)the nearest is '\$ctx.procname'.*Counting")
        self.output_of(run)

    def test_the_running_task_is_not_taken_for_the_one_that_a_rule_is_about(self):
        def warnings(rule, option):
            return str(self.of_command(f"--rules={rule}", option, "true")["warnings"])

        self.assertIn("not of the one in next_pid", warnings("runqlat", "--by=$ctx.procname"))
        self.assertIn("begin.$ctx.uid", warnings("offcputime", "--filter=$ctx.uid == 0"))
        self.assertNotIn("whichever", warnings("offcputime", "--by=begin.$app.route"))
        self.assertNotIn("whichever", warnings("cpudist", "--by=$ctx.procname"))

    def test_a_task_that_waits_throughout_is_said_to_have_no_whole_wait(self):
        app = self.launch()
        self.eventually(lambda: harness.is_asleep(app.pid))
        run = self.ask("-p", app.pid, "--rules=offcputime", form="table")
        self.assertIn("nothing both began and ended", self.output_of(run))

    def test_a_rule_that_the_kernel_refuses_ends_the_run_before_its_command(self):
        result = self.execute("tallyctl", "run", f"--cgroup={self.dir}", "--syscall=read", "touch",
                              "started", status=OWN_FAILURE)
        self.assertRegex(result.stderr, r"\Atallyctl: .* is not a cgroup .*\n\Z")
        self.assertFalse((self.dir / "started").exists())

    def test_the_private_daemon_goes_when_the_run_is_killed(self):
        run = self.ask("-p", self.launch().pid, *FAILING)
        [daemon] = harness.children_of(run.pid)
        [consumer] = harness.children_of(daemon)
        run.kill()
        harness.wait_for_exit(daemon)
        harness.wait_for_exit(consumer)


class Questions(WithoutDaemon):
    def test_with_a_command_options_are_for_all_events_unless_they_cannot_be(self):
        for first, second, expected in [
            (["--filter=n > 1"], ["--amount=n"], {"user": {"app:item": 5}}),
            (["--filter=n > 1", "--and"], ["--amount=n"],
             {"user": {"app:item": 2}, "user-2": {"app:item": 6}}),
            (["--filter=n > 1"], ["--filter=n > 2"],
             {"user": {"app:item": 2}, "user-2": {"app:item": 1}}),
        ]:
            self.assertEqual(values_of(self.of_command(
                "--user=app:item", *first, "--user=app:item", *second, "workload", "item", 4)),
                expected)

    def test_a_line_that_was_meant_as_two_questions_is_told_so(self):
        text = self.execute("tallyctl", "run", "--user=app:ping", "--unit=s", "--user=app:item",
                            "--by=colour", "workload", "ping", 1, "item", 1).stderr
        self.assertIn("--and before --user=app:item", text)

    def test_a_filter_before_the_first_event_narrows_every_question(self):
        self.assertEqual(values_of(self.of_command(
            "--filter=n > 1", "--user=app:item", "--and", "--user=app:item", "--filter=n < 3",
            "workload", "item", 5)), {"user": {"app:item": 3}, "user-2": {"app:item": 1}})

    def test_negative_amounts_get_a_warning_only_if_there_were_some(self):
        for amount, is_warned in (1, False), (-1, True):
            text = self.execute("tallyctl", "run", "--user=app:sample", "--amount=s", "workload",
                                "sample", 1, amount, 0, 0, "x").stderr
            self.assertEqual("--gauge" in text, is_warned, text)

    def test_a_duration_that_tally_measures_is_in_nanoseconds_unless_told(self):
        for question, units in [(["--syscall-exit=read", "--hist=duration"], ["ns"]),
                                (["--uretprobe=libc.so.6:getenv", "--max=duration"], ["ns"]),
                                (["--user=a:b", "--since=a:c", "--amount=duration"], ["ns"]),
                                (["--syscall-exit=read", "--hist=duration", "--unit=x"], ["x"]),
                                (["--syscall-exit=read", "--hist=ret"], []),
                                (["--user=a:b", "--hist=duration"], [])]:
            text = self.ctl("run", *question, "--print-config")
            self.assertEqual(re.findall(r"unit: (.*)", text), units, text)

    def test_bounds_may_be_a_range(self):
        self.assertEqual(values_of(self.of_command(
            "--user=app:item", "--key=n", "--hist=n", "--buckets=0,2..6/2", "workload", "item", 8)),
            {"user": {"n[count]": 8, "n[sum]": 28, "n[..0]": 1, "n[1..2]": 2, "n[3..4]": 2,
                      "n[5..6]": 2, "n[7..]": 1}})

    def test_a_file_counts_as_a_ready_rule_does(self):
        self.ctl("run", "--user=app:item", "--by=colour", "--print-config", "-o", "items.yaml")
        self.refused("run", "--user=app:item", "--filter=(", "--print-config", "-o", "items.yaml")
        self.assertEqual(values_of(self.of_command("--rules=items.yaml", "workload", "item", 1)),
                         {"user": {'app:item{colour="red"}': 1}})

    def test_a_command_is_ended_when_its_time_is_up(self):
        self.assertEqual(self.of_command("--user=*", "--for=20ms", "sleep", "1000")["signal"],
                         signal.SIGTERM)

    def test_a_target_is_left_alone_when_the_time_is_up(self):
        app = self.launch()
        document = self.of_command("-p", app.pid, "--for=20ms")
        self.assertEqual([channel["name"] for channel in document["channels"]], ["kernel"])
        app.finish()

    def test_repeats_give_the_mean_and_the_spread_and_a_missing_key_is_zero(self):
        script = "echo >>runs; exec workload item $(wc -l <runs)"
        document = self.of_command("-r", 3, "--user=app:item", "--and", "--user=app:item",
                                   "--by=colour", "sh", "-c", script)
        keys = {key["key"]: key for key in document["keys"]}
        self.assertEqual(document["runs"], 3)
        for key, values in ("app:item", [1, 2, 3]), ('app:item{colour="blue"}', [0, 0, 1]):
            self.assertAlmostEqual(keys[key]["mean"], statistics.mean(values))
            self.assertAlmostEqual(keys[key]["stddev"], statistics.stdev(values))
            self.assertEqual((keys[key]["min"], keys[key]["max"]), (min(values), max(values)))

    def test_repeats_have_a_table_and_the_status_of_a_failure(self):
        result = self.execute("tallyctl", "run", "-r2", "--user=app:ping", "sh", "-c",
                              "workload ping 4; exit 3", status=3)
        self.assertRegex(result.stderr, r"(?s)ran 2 times.*failed in 2.*app:ping +4 +0 +0.00%")

    def test_cpus_utilised_is_the_task_clock_over_the_time_that_passed(self):
        document = self.of_command("-e", "task-clock", "workload", "touch", 1000)
        if not values_of(document):
            self.skipTest("this user cannot count task-clock")
        self.assertAlmostEqual(document["derived"]["cpus_utilised"] * document["elapsed_seconds"],
                               values_of(document)["kernel"]["task-clock"] / 1e9, places=3)

    def test_mistakes_are_refused_with_their_cause(self):
        for arguments, cause in [
            ([], "COMMAND, or one of -p"),
            (["-p", 2**31 - 1], "no process"),
            (["-p", "nginx"], "--pid takes an integer"),
            (["-a", "-p", 1], "cannot be used together"),
            (["--cgroup=/no/such"], "no cgroup"),
            (["--service=no-such-unit-anywhere"], "no unit"),
            (["-a", "--for=soon"], "--for"),
            (["-a", "--user=*"], "no daemon is running"),
            (["-a", "--interval=1", "--format=csv"], "table or JSON"),
            (["-a", "--top"], "terminal"),
            (["-a", "-r", 2], "cannot be used together"),
            (["--user=*", "--and", "true"], "both sides"),
            (["--user=*", "--filter=1", "--filter=2", "true"], "only one --filter"),
            (["--syscall=read", "--log-level=INFO", "true"], "--log-level suits none"),
            (["--user=*", "--hist=n", "--buckets=5..1/1", "true"], "FIRST..LAST/STEP"),
            (["--user=*", "--hist=n", "--buckets=0..99999999999/1", "true"], "limit"),
            (["--rules=machien", "true"], "did you mean 'machine'"),
            (["--rules=runqlatency", "true"], "did you mean 'runqlat'"),
            (["--rules=runqlat", "--unit=ms", "true"], "its unit is ns and not ms"),
            (["--syscall-exit=read", "--hist=duration", "--unit=us", "true"], "ns and not us"),
        ]:
            self.assertIn(cause, self.execute("tallyctl", "run", *arguments,
                                              status=OWN_FAILURE).stderr)


class SystemDaemon(Asking, RestartTest):
    def objects(self):
        return [json.loads(self.ctl(verb, "--format=json"))[name]
                for verb, name in (("list", "sessions"), ("list-triggers", "triggers"))]

    def pings(self, run):
        [keys] = self.answer(run).values()
        return keys["app:ping"]

    def test_user_events_are_those_of_the_process_and_its_descendants(self):
        family, stranger = self.launch_family(), self.launch("ping", 1)
        run = self.ask("-p", family.pid, "--user=app:ping")
        family.do("ping", 1, "threads", 2, "ping", 10, "children", 2, "ping", 100)
        family.do("exec")
        family.do("ping", 1000)
        stranger.do("ping", 10000)
        self.assertEqual(self.pings(run), 1221)
        self.eventually(self.objects, [[], []])

    def test_user_events_are_those_of_the_cgroup(self):
        cgroup = self.cgroup("web")
        (cgroup.parent / "web2").mkdir()
        (cgroup / "below").mkdir()
        apps = [self.launch_in(place)
                for place in (cgroup, cgroup / "below", cgroup.parent / "web2")]
        run = self.ask(f"--cgroup={cgroup}", "--user=app:ping")
        for app, count in zip(apps, (1, 10, 100)):
            app.do("ping", count)
        self.assertEqual(self.pings(run), 11)

    def test_an_orphan_still_counts(self):
        shell = self.spawn("sh", "-c", "exec 3<&0; sh -c 'workload <&3; :'; exec sleep 1000")
        orphan = harness.Workload(shell)
        orphan.do("ping", 1)
        run = self.ask("-p", shell.pid, "--user=app:ping")
        [parent] = harness.children_of(shell.pid)
        os.kill(parent, signal.SIGKILL)
        harness.wait_for_exit(parent)
        orphan.do("ping", 2)
        self.assertEqual(self.pings(run), 2)

    def result(self, run):
        """The count of pings, and its note."""
        [channel] = json.loads(self.output_of(run))["channels"]
        [key] = channel["keys"]
        return key["value"], key.get("note") or ""

    def orphan_of(self, shell):
        [parent] = harness.children_of(shell.pid)
        self.eventually(lambda: bool(harness.children_of(parent)))
        [orphan] = harness.children_of(parent)
        self.addCleanup(os.kill, orphan, signal.SIGKILL)
        os.kill(parent, signal.SIGKILL)
        harness.wait_for_exit(parent)
        return harness.Workload(shell)

    def launch_grandchild(self, command):
        shell = self.spawn("sh", "-c", f"exec 3<&0; sh -c '{command} <&3; :'; exec sleep 1000")
        self.eventually(lambda: bool(harness.children_of(shell.pid)))
        return shell

    def test_the_children_of_an_orphan_count(self):
        shell = self.launch_grandchild("setsid workload")
        harness.Workload(shell).do("ping", 1)
        run = self.ask("-p", shell.pid, "--user=app:ping")
        self.orphan_of(shell).do("ping", 1, "children", 2, "ping", 10)
        self.assertEqual(self.result(run), (21, ""))

    @needs_bpf
    def test_an_orphan_counts_although_it_emits_nothing_before_it_is_one(self):
        shell, stranger = (self.launch_grandchild("setsid workload") for _ in range(2))
        run = self.ask("-p", shell.pid, "--user=app:ping")
        self.orphan_of(shell).do("ping", 1, "children", 2, "ping", 10)
        self.orphan_of(stranger).do("ping", 100)
        self.assertEqual(self.result(run), (21, ""))

    @needs_bpf
    def test_an_orphan_counts_under_a_reaper_of_its_own_session(self):
        reaper = self.spawn(sys.executable, "-c", REAPER, start_new_session=True)
        target = harness.read_line(reaper.stdout).strip()
        self.session()
        self.count("pings", "app:ping", rule=[f"--pid={target}"])
        self.kill_consumer()
        reaper.stdin.close()
        self.assertEqual(reaper.wait(harness.PATIENCE), 0)
        self.assertEqual((self.totals(), self.drops()), ({"pings": 7}, {}))
        self.assertNotIn("partial", self.ctl("show-maps"))

    def test_an_orphan_of_unknown_descent_is_not_left_out_in_silence(self):
        self.stop_daemon()
        self.start_daemon(preexec_fn=forgo_bpf)
        shell = self.launch_grandchild("setsid workload")
        run = self.ask("-p", shell.pid, "--user=app:ping")
        self.session()
        self.count("pings", "app:ping", rule=[f"--pid={shell.pid}"])
        self.count("others", "app:ping")
        self.count("items", "app:item", "--by=n", rule=[f"--pid={shell.pid}", "--filter=n > 0"])
        self.orphan_of(shell).do("ping", 1, "item", 21)
        value, note = self.result(run)
        self.assertEqual(value, 0)
        self.assertIn("an orphan that may descend", note)
        self.assertEqual(self.drops(), {"uncertain-scope": 21})
        for _ in range(2):
            self.assertRegex(self.ctl("show-maps", "--reset"), r"others +\d\npings +0 +partial")

    def test_a_process_that_changes_cgroup_is_placed_anew_and_leaves_a_mark(self):
        inside, outside = self.cgroup("in"), self.cgroup("out")
        self.launch_in(inside)  # the run would end with an empty cgroup
        for origin, destination, expected in (inside, outside, 1), (outside, inside, 10):
            app = self.launch_in(origin)
            run = self.ask(f"--cgroup={inside}", "--user=app:ping")
            app.do("ping", 1)
            (destination / "cgroup.procs").write_text(str(app.pid))
            self.eventually(lambda: "entered or left" in self.ctl("explain"))
            app.do("ping", 10)
            value, note = self.result(run)
            self.assertEqual(value, expected)
            self.assertIn("entered or left the cgroup", note)
            app.finish()

    def move_and_end(self, origin, destination, end):
        """Whether that leaves a mark on a rule for the cgroup "in", and the drops."""
        self.ctl("clear")
        app = self.launch_in(self.cgroups[origin])
        app.do("ping", 1)
        with end(app):
            (self.cgroups[destination] / "cgroup.procs").write_text(str(app.pid))
            app.do("ping", 1)
        return "partial" in self.ctl("show-maps"), self.drops()

    def count_in_a_cgroup(self):
        self.cgroups = {name: self.cgroup(name) for name in ("in", "out", "far")}
        self.session()
        self.count("pings", "app:ping", rule=[f"--cgroup={self.cgroups['in']}"])

    def test_so_does_one_that_exits_right_after_its_move(self):
        @contextlib.contextmanager
        def exiting(app):
            yield
            app.finish()

        self.count_in_a_cgroup()
        self.assertEqual([self.move_and_end(*move, exiting)
                          for move in (("out", "in"), ("in", "out"), ("out", "far"))],
                         [(True, {"uncertain-scope": 1}), (True, {}), (False, {})])

    @features.needs(features.exit_information)
    def test_so_does_one_that_is_killed_and_reaped_before_the_daemon_looks(self):
        @contextlib.contextmanager
        def killed(app):
            with harness.stopped(self.daemon.pid):
                yield
                app.kill()
                app.process.wait()

        self.count_in_a_cgroup()
        self.assertEqual([self.move_and_end(*move, killed)
                          for move in (("out", "in"), ("in", "out"), ("in", "in"))],
                         [(True, {"uncertain-scope": 1}), (True, {}), (False, {})])

    @needs_bpf
    def test_so_does_a_move_that_is_undone_before_the_daemon_looks(self):
        self.count_in_a_cgroup()
        for home, away, drops in ("out", "in", {"uncertain-scope": 1}), ("in", "out", {}):
            self.ctl("clear")
            app = self.launch_in(self.cgroups[home])
            app.do("ping", 1)
            self.assertNotIn("partial", self.ctl("show-maps"))
            with harness.stopped(self.daemon.pid):
                for place in away, home:
                    (self.cgroups[place] / "cgroup.procs").write_text(str(app.pid))
                    app.do("ping", 1)
            self.assertIn("changed cgroup twice", self.ctl("show-maps"))
            self.assertEqual(self.drops(), drops)
            app.finish()

    def test_so_does_a_move_while_the_daemon_is_away(self):
        self.count_in_a_cgroup()
        for places in ["in"], ["out"], ["out", "in"] if features.bpf() is None else ["out"]:
            self.ctl("clear")
            app = self.launch_in(self.cgroups["in"])
            app.do("ping", 1)
            self.kill_daemon()
            for place in places:
                (self.cgroups[place] / "cgroup.procs").write_text(str(app.pid))
                app.do("ping", 1)
            self.start_daemon()
            self.assertEqual("partial" in self.ctl("show-maps"), "out" in places, places)
            app.finish()

    @needs_bpf
    def test_so_does_one_after_the_consumer_has_been_replaced(self):
        self.count_in_a_cgroup()
        app = self.launch_in(self.cgroups["in"])
        app.do("ping", 1)
        self.kill_consumer()
        self.kill_daemon()
        for place in "out", "in":
            (self.cgroups[place] / "cgroup.procs").write_text(str(app.pid))
        self.start_daemon()
        self.assertIn("changed cgroup twice", self.ctl("show-maps"))

    def test_moves_that_were_seen_leave_no_mark_at_a_restart(self):
        self.count_in_a_cgroup()
        self.launch_in(self.cgroups["in"]).do("ping", 1)
        stranger = self.launch_in(self.cgroups["out"])
        stranger.do("ping", 1)
        for place in "far", "out":
            (self.cgroups[place] / "cgroup.procs").write_text(str(stranger.pid))
            self.ctl("show-maps")
        self.restart()
        self.assertNotIn("partial", self.ctl("show-maps"))

    def test_a_move_while_the_session_is_stopped_leaves_no_mark(self):
        self.count_in_a_cgroup()
        app = self.launch_in(self.cgroups["out"])
        app.do("ping", 1)
        self.ctl("stop")
        (self.cgroups["in"] / "cgroup.procs").write_text(str(app.pid))
        self.ctl("start")
        app.do("ping", 10)
        self.assertEqual((self.totals(), self.drops()), ({"pings": 10}, {}))
        self.assertNotIn("partial", self.ctl("show-maps"))

    def test_a_process_whose_first_thread_has_ended_is_where_the_others_are(self):
        self.count_in_a_cgroup()
        self.count("places", "app:ping", "--by=$ctx.cgroup")
        app = self.spawn("workload", "leave_first_thread", "both", "await", "ping", 3)
        self.eventually(lambda: ") Z" in Path(f"/proc/{app.pid}/stat").read_text())
        (self.cgroups["in"] / "cgroup.procs").write_text(str(app.pid))
        app.communicate("!")
        self.assertEqual({key.rpartition("/")[2]: value for key, value in self.totals().items()},
                         {"pings": 3, 'in"}': 3})

    def test_a_threaded_cgroup_is_refused(self):
        cgroup = self.cgroup("threads")
        (cgroup / "cgroup.type").write_text("threaded")
        self.assertIn("threaded", self.refused(
            "add-trigger", "--condition=event-rule-matches", "--type=user", "--name=*",
            f"--cgroup={cgroup}", "--action=notify"))

    def test_what_a_process_missed_counts_although_it_has_gone_before_it_is_placed(self):
        self.count_in_a_cgroup()
        self.count("family", "app:item", rule=[f"--pid={os.getpid()}"])
        self.launch_in(self.cgroups["in"]).do("ping", 1)
        with harness.stopped(self.daemon.pid):
            self.emit("timeout", 1, "ping", 5, "item", 20)
        self.eventually(lambda: sum(self.drops().values()), 25)
        self.assertRegex(self.ctl("show-maps"), "ended before the daemon could see its cgroup")

    def test_an_orphan_from_before_the_rule_is_not_left_out_in_silence(self):
        shell = self.launch_grandchild("setsid workload")
        orphan = self.orphan_of(shell)
        run = self.ask("-p", shell.pid, "--user=app:ping")
        orphan.do("ping", 1)
        self.assertIn("an orphan that may descend", self.result(run)[1])

    def test_a_run_with_no_user_events_leaves_those_to_the_daemon(self):
        self.count_pings()
        self.ctl("run", "-r2", "-e", "task-clock", "--output=-", "workload", "ping", 4)
        self.assertEqual(self.totals(), {"pings": 8})

    def test_an_ordinary_user_counts_their_own_program(self):
        app = self.launch("ping", 1, user=harness.ALICE)
        run = self.ask("-p", app.pid, user=harness.ALICE)
        app.do("ping", 5)
        self.assertEqual(self.pings(run), 5)

    @harness.needs_root
    def test_an_ordinary_user_is_told_why_nothing_was_counted(self):
        for target, reason in [(self.launch("ping", 1), "another user's needs root"),
                               (self.launch(user=harness.ALICE), "emitted no user event")]:
            self.assertIn(reason, self.execute("tallyctl", "run", "-p", target.pid, "--for=1ms",
                                               user=harness.ALICE).stderr)

    def test_what_a_run_has_made_is_not_saved_and_goes_when_it_is_killed(self):
        self.count_pings()
        before, saved = self.objects(), self.ctl("save")
        run = self.ask("-a", "--user=*")
        self.assertEqual([len(each) for each in self.objects()], [2, 2])
        self.assertEqual(self.ctl("save"), saved)
        self.assertIn("belongs to a client's connection", self.refused(
            "load", "-", input=f"{{version: 1, sessions: {{name: run-{run.pid}}}}}"))
        run.kill()
        self.eventually(self.objects, before)

    def test_a_restart_ends_the_run_and_leaves_nothing_of_it(self):
        run = self.ask("-a", "--user=*")
        self.kill_daemon()
        self.assertEqual(run.wait(harness.PATIENCE), OWN_FAILURE)
        self.assertIn("the daemon has gone", run.log.read_text())
        self.start_daemon()
        self.assertEqual(self.objects(), [[], []])

    def test_a_user_rule_keeps_its_scope_through_a_restart(self):
        app, stranger = self.launch("ping", 1), self.launch("ping", 1)
        self.session()
        self.count("pings", "app:ping", rule=[f"--pid={app.pid}"])
        app.do("ping", 1)
        self.kill_daemon()
        self.start_daemon()
        app.do("children", 1, "ping", 10, "ping", 100)
        stranger.do("ping", 1000)
        self.assertEqual(self.totals(), {"pings": 111})

    @needs_bpf
    def test_the_printed_configuration_counts_the_same(self):
        unit = f"tally-test-{os.getpid()}"
        app, stranger = self.launch_in(self.cgroup(f"{unit}.service")), self.launch()
        question = [f"--service={unit}", *FAILING, "--user=app:item", "--by=colour", "--hist=n"]
        self.ctl("load", "-", input=self.ctl("run", *question, "--print-config"))
        run = self.ask(*question)
        for each in app, stranger:
            each.do("seek", 3, 0, 0, "item", 5)
        answer = self.answer(run)
        self.assertEqual((answer["syscall-exit"], answer["user"]['app:item{colour="red"}[sum]']),
                         ({FAILED_SEEKS: 3}, 3))
        self.assertEqual(values_of(json.loads(self.ctl("export-maps", "-fjson", unit))), answer)

    @needs_bpf
    def test_load_finds_a_ready_rule_by_its_name(self):
        self.assertIn("Session failing-syscalls added", self.ctl("load", "failing-syscalls"))
        self.assertEqual(self.ctl("load", "failing-syscalls"), "Nothing to change.\n")

    @harness.needs("tmux")
    def test_the_live_view_is_followed_by_the_table(self):
        def tmux(*words):
            return self.execute("tmux", "-u", "-S", self.dir / "tmux", "-f", "/dev/null", *words,
                                env={"SHELL": "/bin/sh"}).stdout

        def see(text):
            self.eventually(lambda: text in " ".join(tmux("capture-pane", "-p").split()))

        app = self.launch("ping", 1)
        tmux("new-session", "-d", "sh", "-c", "trap : INT; for end in q ctrl-c exit; do "
             f"tallyctl run -p {app.pid} --user=app:ping --top --interval=0.05; "
             "echo $end $?; read -r _; done")
        self.addCleanup(tmux, "kill-server")
        for name, end in [("q", lambda: tmux("send-keys", "q")),
                          ("ctrl-c", lambda: tmux("send-keys", "C-c")), ("exit", app.finish)]:
            see("q quit")
            app.do("ping", 42)
            see("app:ping 42")
            end()
            see(f"KEY VALUE app:ping 42 {name} 0")
            if name != "exit":
                tmux("send-keys", "Enter")
