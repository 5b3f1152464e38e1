"""Kernel channels, on the real kernel's software events."""

import contextlib
import os
import unittest
from pathlib import Path

import features
import harness
from harness import ALICE

# One burst of page faults. A workload takes far fewer than this for any other reason, so dividing
# a count by it gives the exact number of bursts.
BURST = 2000

try:
    PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
except FileNotFoundError:
    raise unittest.SkipTest("the kernel has no perf events") from None


def may_watch_the_kernel():
    return any(map(features.has_capability, (features.CAP_SYS_ADMIN, features.CAP_PERFMON)))


def perf_descriptors(pid):
    return sum("perf_event" in target for target in harness.held_open(pid).values())


class KernelTest(harness.TallyTest):
    known_countable = False

    def run_counted(self, events, *steps, **options):
        """({key: value}, {key: (quality, note)}) of a workload under `tallyctl run`."""
        export = self.execute("tallyctl", "run", f"--pmu={events}", "--format=sqlite", "--",
                              "workload", *steps, **options).stderr
        with contextlib.closing(harness.load_export(export)) as database:
            values = database.execute("SELECT key, SUM(value) FROM vmap GROUP BY 1")
            notes = database.execute("SELECT name, quality, note FROM key_notes "
                                     "JOIN keys ON keys.id = key_id")
            return dict(values), {key: (quality, note) for key, quality, note in notes}

    def burst(self):
        self.workload.do("touch", BURST)

    def bursts(self):
        return {key: value // BURST for key, value in self.totals("k").items()}

    def skip_unless_countable(self):
        """Even root may be kept from perf_event_open, as in a container."""
        if KernelTest.known_countable:
            return
        _, notes = self.run_counted("page-faults")
        quality, note = notes.get("page-faults", ("exact", ""))
        if "forbids" in note or "not available" in note:
            self.skipTest(note)
        if os.geteuid() == 0 and quality == "partial" and not may_watch_the_kernel():
            self.skipTest("needs CAP_PERFMON")
        self.assertIn(quality, ("exact", "partial"), note)
        KernelTest.known_countable = True


@harness.needs_root
class Channels(KernelTest):
    def setUp(self):
        super().setUp()
        self.skip_unless_countable()
        self.workload = self.launch("touch", 1)
        self.ctl("create", "s")

    def kernel_channel(self, *options):
        self.ctl("add-map-channel", "--session=s", "--type=kernel", *options, "k")

    def started_channel(self, *options):
        self.kernel_channel(*options)
        self.ctl("start", "s")

    @staticmethod
    def trigger(key, event, *rule):
        return ["add-trigger", f"--name={key}-{event}", "--condition=event-rule-matches",
                "--type=kernel:pmu", f"--name={event}", *rule, "--action=incr-map-value",
                "--session=s", "--type=kernel", "--channel=k", f"--key={key}"]

    def watch(self, key, event="page-faults"):
        self.ctl(*self.trigger(key, event, f"--pid={self.workload.pid}"))

    def test_the_whole_machine_counts_into_one_global_group(self):
        self.started_channel()
        self.ctl(*self.trigger("faults", "page-faults"))
        self.emit("touch", BURST)
        self.assertEqual(self.sql("SELECT type, value_type FROM groups"),
                         [("kernel-global", "signed-int-64")])
        self.assertGreaterEqual(self.totals("k")["faults"], BURST)
        self.assertEqual(self.sql("SELECT * FROM key_notes"), [])

    def test_each_cpu_has_its_own_value(self):
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < 2:
            self.skipTest("needs two CPUs")
        self.started_channel()
        self.watch("faults")
        self.workload.do("cpu", cpus[0], "touch", BURST, "cpu", cpus[-1], "touch", 2 * BURST)
        rows = self.sql("SELECT part_id, value / ? FROM vmap WHERE value >= ?", BURST, BURST)
        self.assertEqual(dict(rows), {cpus[0]: 1, cpus[-1]: 2})
        self.assertEqual(self.sql("SELECT * FROM key_notes"), [])

    def test_a_process_is_counted_with_its_descendants_and_no_other(self):
        self.started_channel()
        self.watch("faults")
        self.workload.do("children", 1, "touch", BURST, "threads", 2, "touch", BURST)
        self.emit("touch", BURST)
        self.assertEqual(self.bursts(), {"faults": 3})

    def test_only_a_started_session_counts(self):
        self.kernel_channel()
        self.watch("faults")
        self.burst()
        for expected in 1, 2:
            self.ctl("start", "s")
            self.burst()
            self.ctl("stop", "s")
            self.burst()
            self.assertEqual(self.bursts(), {"faults": expected})

    def test_clear_zeroes_the_values_and_counting_goes_on(self):
        self.started_channel()
        self.watch("faults")
        self.burst()
        self.ctl("clear", "s")
        self.assertEqual(self.bursts(), {"faults": 0})
        self.burst()
        self.assertEqual(self.bursts(), {"faults": 1})

    def test_clear_zeroes_a_stopped_session(self):
        self.started_channel()
        self.watch("faults")
        self.burst()
        self.ctl("stop", "s")
        self.ctl("clear", "s")
        self.assertEqual(self.totals("k"), {"faults": 0})

    def count_by_both_names(self, policy):
        self.started_channel(f"--update-policy={policy}")
        self.watch("both", "page-faults")
        self.watch("both", "faults")
        self.watch("one", "faults")
        self.burst()
        return self.bursts()

    def test_per_event_counts_an_event_once_under_any_of_its_names(self):
        self.assertEqual(self.count_by_both_names("per-event"), {"both": 1, "one": 1})

    def test_per_rule_match_counts_an_event_for_each_trigger(self):
        self.assertEqual(self.count_by_both_names("per-rule-match"), {"both": 2, "one": 1})

    def test_a_32_bit_value_wraps_and_is_flagged(self):
        self.started_channel("--value-type=signed-int-32")
        # It counts nanoseconds, and so passes 2^31 within three seconds.
        self.ctl(*self.trigger("time", "cpu-clock"))
        query = ("SELECT DISTINCT value_type, value BETWEEN -2147483648 AND 2147483647 "
                 "FROM vmap WHERE has_overflow")
        self.eventually(lambda: self.sql(query), [("signed-int-32", 1)])

    def test_a_full_map_keeps_the_earlier_key_and_counts_the_drops(self):
        self.started_channel("--max-key-count=1")
        self.watch("kept")
        self.watch("late")
        self.burst()
        self.assertEqual(self.bursts(), {"kept": 1})
        self.assertEqual(self.sql("SELECT reason, count / ? FROM drops", BURST), [("map-full", 1)])

    def test_a_trigger_binds_when_its_channel_appears(self):
        self.watch("faults")
        self.ctl("start", "s")
        self.burst()
        self.kernel_channel()
        self.burst()
        self.assertEqual(self.bursts(), {"faults": 1})

    def test_removing_a_trigger_keeps_its_total_and_closes_its_events(self):
        self.started_channel()
        self.watch("k")
        self.burst()
        self.assertGreater(perf_descriptors(self.consumer_pid()), 0)
        self.ctl("remove-trigger", "k-page-faults")
        self.burst()
        self.assertEqual(self.bursts(), {"k": 1})
        self.eventually(lambda: perf_descriptors(self.consumer_pid()), 0)

    def test_a_process_that_has_ended_keeps_its_total(self):
        self.started_channel()
        self.watch("faults")
        self.burst()
        self.workload.kill()
        self.assertEqual(self.bursts(), {"faults": 1})

    def assert_refused_without_trace(self, cause, event, *rule):
        self.started_channel()
        self.assertRegex(self.refused(*self.trigger("k", event, *rule)), cause)
        self.assertNotIn(event, self.ctl("list-triggers"))
        self.assertEqual(self.totals("k"), {})

    def test_an_unknown_event_is_refused(self):
        self.assert_refused_without_trace("page-fualts.*page-faults", "page-fualts")

    def test_a_process_that_does_not_exist_is_refused(self):
        self.assert_refused_without_trace(r"faults: no such process as 5000000 \(.+\)", "faults",
                                          "--pid=5000000")

    def test_a_hardware_event_is_refused_without_a_pmu(self):
        if self.run_counted("cycles")[0]["cycles"]:
            self.skipTest("this machine has a PMU")
        self.assert_refused_without_trace(r"cycles: this machine has no PMU.*\(.+\)", "cycles")


class Privileges(KernelTest):
    def test_only_administrators_get_a_kernel_channel(self):
        self.ctl("create", "s", user=ALICE)
        self.assertIn("administrator", self.refused("add-map-channel", "--session=s",
                                                    "--type=kernel", "k", user=ALICE))
        self.assertEqual(self.sql("SELECT * FROM channels", user=ALICE), [])


class Run(KernelTest):
    daemon_options = None

    def setUp(self):
        super().setUp()
        self.skip_unless_countable()

    def faults_of_two_bursts(self, **options):
        """The faults of a process and its child, less those of starting them; and the notes."""
        (idle, _), (busy, notes) = (
            self.run_counted("page-faults", "touch", pages, "children", 1, "touch", pages,
                             **options)
            for pages in (1, 1 + BURST))
        return busy["page-faults"] - idle["page-faults"], notes

    def unprivileged(self):
        if PARANOIA != 2:
            self.skipTest("needs kernel.perf_event_paranoid=2, the kernel's default")
        return {"user": ALICE} if os.geteuid() == 0 else {}

    @harness.needs_root
    @harness.not_under_tsan
    def test_root_counts_a_known_number_of_page_faults(self):
        faults, notes = self.faults_of_two_bursts()
        self.assertAlmostEqual(faults, 2 * BURST, delta=100)
        self.assertEqual(notes, {})

    @harness.not_under_tsan
    def test_a_user_counts_them_too_and_is_told_what_is_left_out(self):
        faults, notes = self.faults_of_two_bursts(**self.unprivileged())
        self.assertAlmostEqual(faults, 2 * BURST, delta=100)
        self.assertEqual(notes, {"page-faults": ("partial", "user space only")})

    def test_a_user_gets_the_whole_clock_and_no_false_zero_for_the_scheduler(self):
        values, notes = self.run_counted("task-clock,cs", **self.unprivileged())
        self.assertIsNone(values["cs"])
        self.assertGreater(values["task-clock"], 0)
        self.assertEqual(list(notes), ["cs"])
        self.assertEqual(notes["cs"][0], "not-counted")
        self.assertIn("perf_event_paranoid=2", notes["cs"][1])
