"""Segments and tracers give back the room of their records, and lose nothing by it."""

import json
import os

import harness
import restarts
import tracing

# More values than an area of a small channel has room for.
FLOOD = 60000


class Rotation(restarts.RestartTest):
    def counted(self):
        return {key: value for key, value in self.totals().items() if value}

    def metric_total(self, name):
        channel = json.loads(self.ctl("export-maps", "--format=json"))["channels"][0]
        return sum(each["value"] for each in channel["keys"] + channel["expired"]
                   if each["name"] == name)


class Segments(Rotation):
    def segment_bytes(self):
        return sum(os.stat(f"/proc/{self.daemon.pid}/fd/{fd}").st_blocks * 512
                   for fd, name in harness.held_open(self.daemon.pid).items()
                   if "tally-segment" in name)

    def await_wipe(self):
        """Only the header, the fixed cells and the filter of known series stay."""
        self.eventually(lambda: self.segment_bytes() < 20 * os.sysconf("SC_PAGESIZE"))

    def test_the_pages_of_refused_records_come_back_and_the_values_stay(self):
        self.session("--max-key-count=64")
        self.count("k", "app:item", "--by=n")
        self.count("h", "app:sample", "--histogram=s")
        self.count("top", "app:sample", "--max=s")
        app = self.launch("value", 1000, "value", 7, "item", 1000)
        self.totals()
        self.await_wipe()
        before = self.by_group()
        for _ in range(2):
            self.restart()
            self.assertEqual(self.by_group(), before)
        app.do("item", 2, "value", 9)
        totals = self.totals()
        self.assertEqual([totals[key] for key in ('k{n="1"}', "h[count]", "h[sum]", "top")],
                         [2, 3, 1016, 1000])
        self.assertEqual(self.metric_total("k"), 1002)

    def test_room_comes_back_with_nobody_reading(self):
        self.session("--max-key-count=64")
        self.count("k", "app:item", "--by=n")
        self.launch("item", FLOOD)
        self.await_wipe()
        self.assertEqual(self.metric_total("k"), FLOOD)

    def test_a_clear_gives_back_the_pages_of_a_program_that_has_gone(self):
        self.session("--max-key-count=8192")
        self.count("k", "app:item", "--by=n")
        self.emit("item", 8000)
        self.totals()
        self.assertGreater(self.segment_bytes(), 500000)
        self.ctl("clear")
        self.await_wipe()
        self.emit("item", 1)
        self.assertEqual(self.counted(), {'k{n="0"}': 1})

    def test_a_full_group_still_counts_a_series_that_another_gave_the_channel(self):
        self.session("--max-key-count=64", "--buffer-ownership=process")
        self.count("k", "app:sample", "--by=s")
        self.emit("value", -1)
        self.totals()
        self.emit(*(word for n in range(2, 12000) for word in ("value", -n)), "value", -1)
        self.assertEqual(self.totals()['k{s="-1"}'], 2)

    def test_totals_are_exact_while_daemons_die_among_rotations(self):
        self.session("--max-key-count=32", "--min-idle=0")
        self.count("k", "app:item", "--by=n")
        app = self.launch()
        for number, disturb in enumerate((self.restart, self.kill_consumer, self.await_wipe) * 2):
            app.do("item", 3000)
            self.totals()
            disturb()
            self.assertEqual(self.metric_total("k"), 3000 * (number + 1))

    def test_a_reset_that_is_refused_loses_no_maximum(self):
        self.session()
        self.count("top", "app:sample", "--max=s")
        self.emit("value", 42)
        self.kill_daemon()
        self.start_daemon("--limit=journal=1")
        self.assertIn("journal", self.refused("clear"))
        self.assertEqual(self.totals(), {"top": 42})


class Tracers(tracing.TracingTest, Rotation):
    def test_series_find_room_after_more_have_passed_than_an_area_holds(self):
        self.start("--max-key-count=16", "--min-idle=0")
        self.trace("k", "--by=offset")
        sent = 0
        for disturb in self.totals, self.restart, self.kill_consumer:
            self.app.do(*(word for n in range(sent, sent + 3000) for word in ("seek", 1, n, 0)))
            sent += 3000
            disturb()
            self.assertEqual(self.metric_total("k"), sent)

        def counts_a_new_series():
            nonlocal sent
            sent += 1
            self.app.do("seek", 1, sent, 0)
            return f'k{{offset="{sent}"}}' in self.totals()

        self.eventually(counts_a_new_series)
        self.assertEqual(self.metric_total("k"), sent)
