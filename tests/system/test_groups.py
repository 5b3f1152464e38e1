"""Groups: their owners, their widths, and what becomes of them when a process dies."""

import os
import signal

import features
import harness

PER_PROCESS = "--buffer-ownership=process"
OVERFLOWS = "SELECT group_type, SUM(value), MAX(has_overflow) FROM vmap GROUP BY 1 ORDER BY 1"


class Death(harness.TallyTest):
    def test_a_living_process_owns_its_group(self):
        self.count_pings(PER_PROCESS)
        app = self.launch("ping", 9)
        self.assertEqual(self.by_group(),
                         {("user-per-process", "pings"): 9, ("shared", "pings"): 0})
        self.assertEqual(self.sql("SELECT owner_id, owner_name FROM groups WHERE type != 'shared'"),
                         [(app.pid, "workload")])

    def test_dead_processes_are_summed_into_the_shared_group(self):
        self.count_pings(PER_PROCESS)
        self.emit("ping", 9)
        self.emit("ping", 20)
        self.wait_for_retirement()
        self.assertEqual(self.by_group(), {("shared", "pings"): 29})

    def test_the_drop_policy_forgets_them(self):
        self.count_pings(PER_PROCESS, "--dead-process-policy=drop")
        self.launch("ping", 20)
        self.emit("ping", 9)
        self.wait_for_retirement(living=1)
        self.assertEqual(self.by_group(),
                         {("user-per-process", "pings"): 20, ("shared", "pings"): 0})

    def test_a_user_s_group_outlives_a_killed_process(self):
        self.count_pings()
        self.emit("ping", 777, "die", status=-signal.SIGKILL)
        self.assertEqual(self.by_group(), {("user-per-user", "pings"): 777, ("shared", "pings"): 0})

    def test_threads_and_children_are_exact_in_both_kinds_of_channel(self):
        self.count_pings(PER_PROCESS)
        self.channel("by-user")
        self.count("pings", "app:ping", channel="by-user")
        pings = harness.repetitions(500_000)
        self.emit("threads", 12, "ping", pings, "children", 20, "ping", 30, "ping", 1)
        self.wait_for_retirement()
        self.assertEqual(self.by_group(), {("shared", "pings"): 12 * pings + 601})
        self.assertEqual(self.totals("by-user"), {"pings": 12 * pings + 601})

    def test_every_export_is_exact_while_200_processes_exit(self):
        self.count_pings(PER_PROCESS)
        parent = self.spawn("workload", "crowd", 200, "both", "ping", 50, "await")
        self.eventually(self.totals, {"pings": 10_000})
        self.wait_for_retirement(living=200)
        # Each byte lets one child exit, and the export starts while they do.
        for _ in range(20):
            os.write(parent.stdin.fileno(), b"\n" * 10)
            self.assertEqual(self.totals(), {"pings": 10_000})
        self.wait_for_retirement()
        self.assertEqual(self.by_group(), {("shared", "pings"): 10_000})

    def test_a_total_never_falls_while_processes_come_and_go(self):
        self.count_pings(PER_PROCESS)
        app = self.launch("ping", 1)
        app.begin("during", "children", 1, "ping", 10, "await")
        seen = [self.totals()["pings"] for _ in range(15)]
        total = 1 + 10 * int(app.resume())
        self.assertEqual(seen, sorted(seen))
        self.assertLessEqual(seen[-1], total)
        self.assertEqual(self.totals(), {"pings": total})

    def test_short_processes_half_of_them_killed_leave_their_counts_and_nothing_else(self):
        def holdings():
            return [(harness.held_open(pid), harness.segments_of(pid)) for pid in daemons]

        def shares_a_socket():
            first, second = (set(held.values()) for held, _ in holdings())
            return any(target.startswith("socket:") for target in first & second)

        daemons = [self.daemon.pid, self.consumer_pid()]
        # The daemon serves without waiting for the consumer to take its copy of report.sock.
        self.eventually(shares_a_socket)
        before = holdings()
        self.count_pings(PER_PROCESS)
        parent, rounds = self.launch(), harness.repetitions(50)
        # In rounds, so that each wait is for a little work.
        for steps in [["ping", 1]] * rounds + [["both", "ping", 1, "die"]] * rounds:
            parent.do("children", 50, *steps)
        parent.finish()
        self.wait_for_retirement()
        self.assertEqual(self.totals(), {"pings": 100 * rounds})
        self.eventually(holdings, before)

    @features.needs(features.pid_namespaces)
    def test_two_processes_that_are_each_pid_1_have_a_group_each(self):
        self.count_pings(PER_PROCESS)
        for pings in (3, 40):
            app = self.spawn("unshare", "--pid", "--kill-child", "workload")
            harness.Workload(app).do("ping", pings)
        self.assertEqual(self.sql("SELECT SUM(value) FROM entries WHERE part_id IS NOT NULL "
                                  "GROUP BY group_id ORDER BY 1"), [(3,), (40,)])


class Overflow(harness.TallyTest):
    def sum_samples(self, *channel_options, gauge=False):
        self.session(*channel_options)
        self.count("sum", "app:sample", "--amount=s", *["--gauge"] * gauge)
        return self.launch("cpu", min(os.sched_getaffinity(0)))

    def test_a_32_bit_value_wraps_and_its_flag_outlives_the_process(self):
        app = self.sum_samples(PER_PROCESS, "--value-type=signed-int-32")
        app.do("value", 2**31 - 1)
        self.assertEqual(self.sql(OVERFLOWS),
                         [("shared", 0, 0), ("user-per-process", 2**31 - 1, 0)])
        app.do("value", 3)
        self.assertEqual(self.sql(OVERFLOWS),
                         [("shared", 0, 0), ("user-per-process", -2**31 + 2, 1)])
        app.finish()
        self.wait_for_retirement()
        self.assertEqual(self.sql(OVERFLOWS), [("shared", -2**31 + 2, 1)])

    def test_a_64_bit_value_wraps_and_is_flagged(self):
        self.sum_samples().do("value", 2**63 - 1, "value", 3)
        self.assertEqual(self.sql(OVERFLOWS), [("shared", 0, 0), ("user-per-user", -2**63 + 2, 1)])

    def test_a_64_bit_value_wraps_downwards_too(self):
        self.sum_samples(gauge=True).do("value", -2**63, "value", -1)
        self.assertEqual(self.sql(OVERFLOWS), [("shared", 0, 0), ("user-per-user", 2**63 - 1, 1)])

    def test_the_shared_group_wraps_when_the_dead_add_up_past_it(self):
        self.sum_samples(PER_PROCESS).do("children", 2, "value", 2**62)
        self.wait_for_retirement()
        self.assertEqual(self.sql(OVERFLOWS), [("shared", -2**63, 1)])

    def test_clear_lowers_the_flag(self):
        app = self.sum_samples()
        app.do("sample", 3, 2**62, 0, 0, "")
        self.ctl("clear")
        app.do("value", 5)
        self.assertEqual(self.sql(OVERFLOWS), [("shared", 0, 0), ("user-per-user", 5, 0)])
