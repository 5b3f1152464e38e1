"""Totals are exact with any CPUs, and with or without restartable sequences."""

import os
import unittest

import features
import harness
import namespaces

WITHOUT_RSEQ = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}
CPUS = sorted(os.sched_getaffinity(0))


class Writers(harness.TallyTest):
    daemon_options = None

    def race(self, *apps, pings=500_000, items=30_000):
        """Has the workloads count all at once, and in one group."""
        self.count_pings()
        self.count("sum", "app:item", "--amount=n", "--by=colour")
        for app in apps:
            app.do("attach")
        for app in apps:
            app.begin("threads", 3, "both", "ping", pings, "item", items)
        for app in apps:
            app.wait()
        threads = 3 * len(apps)
        self.assertEqual(self.totals(), {
            "pings": threads * pings,
            **{f'sum{{colour="{colour}"}}': threads * sum(range(first, items, 3))
               for first, colour in enumerate(["red", "green", "blue"])}})
        self.assertEqual(self.sql("SELECT COUNT(*) FROM groups WHERE type != 'shared'"), [(1,)])

    def without_rseq(self):
        app = self.launch(env=WITHOUT_RSEQ)
        self.assertEqual(app.do("rseq_size"), "0")
        return app

    def test_writers_with_and_without_rseq_share_a_group_exactly(self):
        self.start_daemon()
        self.race(self.launch(), self.without_rseq(), self.launch(), self.without_rseq())

    def test_a_writer_whose_kernel_lacks_rseq_shares_a_group_exactly(self):
        self.start_daemon()
        app = self.launch("no_rseq", "exec")
        self.assertEqual(app.do("rseq_size"), "0")
        self.race(app, self.launch())

    def test_rseq_areas_of_20_28_and_33_bytes_share_a_group_exactly(self):
        self.start_daemon()
        if self.emit("rseq_size") == "0":
            self.skipTest("needs rseq")
        apps = [self.launch("claim_rseq_size", size) for size in (20, 28, 33)]
        self.assertEqual([app.do("rseq_size") for app in apps], ["20", "28", "33"])
        self.race(*apps, self.without_rseq())

    @harness.needs("valgrind")
    @unittest.skipIf(harness.SANITIZERS, "valgrind cannot run a sanitized program")
    def test_a_writer_under_valgrind_shares_a_group_exactly_and_makes_no_error(self):
        self.start_daemon()
        self.count("by", "app:sample", "--by=text", channel="texts")
        app = harness.Workload(self.spawn("valgrind", "--quiet", "--error-exitcode=9", "workload"))
        self.race(app, self.launch(), pings=30_000, items=3000)
        # Strings on the heap, where it would notice a read past their ends.
        self.channel("texts")
        texts = ["x" * length for length in range(1, 20)]
        app.do(*[word for text in texts * 2 for word in ("text", text)])
        app.finish()
        self.assertEqual(self.totals("texts"), {f'by{{text="{text}"}}': 2 for text in texts})
        self.assertEqual(app.process.log.read_text(), "")

    def test_cpus_beyond_the_daemon_s_count_are_exact(self):
        self.start_daemon("--cpu-count=1")
        self.race(self.launch(), self.launch(), self.without_rseq())
        self.assertEqual(self.sql("SELECT MAX(part_id) FROM entries"), [(0,)])

    def test_many_more_cpus_than_are_online_are_exact(self):
        self.start_daemon("--cpu-count=256")
        self.race(self.launch(), self.without_rseq())
        self.assertEqual(self.sql("SELECT MAX(part_id) FROM entries"), [(255,)])


@features.needs(features.mount_namespaces)
@unittest.skipIf(len(CPUS) < 2, "needs two CPUs")
class Hotplug(harness.TallyTest):
    """The daemons read lists of CPUs that a test wrote, and affinity moves the threads to match."""

    daemon_options = None

    def start_daemon_with(self, **lists):
        for name, cpus in lists.items():
            self.list_cpus(name, cpus)
        self.start_daemon(preexec_fn=lambda: namespaces.mount_privately(
            {f"/sys/devices/system/cpu/{name}": self.dir / name for name in lists}))
        self.count_pings()

    def list_cpus(self, name, cpus):
        (self.dir / name).write_text(",".join(map(str, cpus)) + "\n")

    def by_cpu(self):
        return dict(self.sql("SELECT part_id, SUM(value) FROM entries WHERE value GROUP BY 1"))

    def test_a_cpu_whose_id_is_above_the_number_of_cpus_has_its_own_value(self):
        self.start_daemon_with(possible=[CPUS[-1]], online=[CPUS[-1]])
        self.emit("cpu", CPUS[-1], "ping", 300)
        self.emit("cpu", CPUS[-1], "ping", 20, env=WITHOUT_RSEQ)
        self.assertEqual(self.by_cpu(), {CPUS[-1]: 320})

    def test_there_is_room_for_the_ids_past_a_hole(self):
        first, last = CPUS[0], CPUS[-1]
        self.start_daemon_with(possible=[f"{first}-{last}", last + 5, f"{last + 8}-{last + 9}"])
        self.emit("cpu", first, "ping", 300, "cpu", last, "ping", 20)
        self.assertEqual(self.by_cpu(), {first: 300, last: 20})
        self.assertEqual(self.sql("SELECT MAX(part_id) FROM entries"), [(last + 9,)])

    def test_a_cpu_keeps_its_value_while_it_is_offline(self):
        stays, leaves = CPUS[0], CPUS[-1]
        self.start_daemon_with(online=[stays])
        apps = [self.launch("cpu", stays, "ping", 1, env=env) for env in ({}, WITHOUT_RSEQ)]
        expected = {stays: 2, leaves: 0}
        for online in [[stays, leaves], [stays]] * 2:
            self.list_cpus("online", online)
            for app in apps:
                app.do("cpu", online[-1], "ping", 50)
            expected[online[-1]] += 100
            self.assertEqual(self.by_cpu(), expected)

    def test_busy_threads_are_exact_while_their_cpu_leaves_and_returns(self):
        self.start_daemon_with(online=CPUS)
        apps = [self.launch("attach", env=env) for env in ({}, {}, WITHOUT_RSEQ)]
        for app in apps:
            app.begin("during", "ping", 10_000, "await")
        for online, used in [(CPUS, CPUS[-1:]), (CPUS[:-1], CPUS[:1])] * 10:
            self.list_cpus("online", online)
            for app in apps:
                for thread in os.listdir(f"/proc/{app.pid}/task"):
                    os.sched_setaffinity(int(thread), used)
            self.totals()
        total = sum(10_000 * int(app.resume()) for app in apps)
        self.assertEqual(self.totals(), {"pings": total})
