"""A short churn of label values, rule edits and processes. ./dev bench has a year's."""

import itertools
import json
from pathlib import Path

import harness
import test_room
import tracing

ROOM = 32
# More than a source has records for, in both of its areas.
FLOOD = 5000


class Churn:
    def holdings(self):
        """How many descriptors each process has, and how many shared mappings."""
        return [(len(harness.held_open(pid)), Path(f"/proc/{pid}/maps").read_text().count(" rw-s "))
                for pid in (self.daemon.pid, self.consumer, self.app.pid)]

    def send_new(self, count):
        self.send_each(self.sent, count)
        self.sent += count

    def check_totals(self):
        [channel] = json.loads(self.ctl("show-maps", "--format=json"))["channels"]
        rows = [*channel["tables"][0]["keys"], *channel["expired"]]
        self.assertEqual(sum(row["value"] for row in rows if row["name"] == "k"),
                         sum(range(self.sent)))
        live = [row for row in rows if "key" in row and not row.get("is_overflow_series")]
        self.assertLessEqual(len(live), ROOM)

    def has_room_again(self):
        self.send_new(1)
        return self.sent - 1 in self.numbers("k")

    def test_totals_stay_exact_and_room_comes_back_and_nothing_piles_up(self):
        self.begin(f"--max-key-count={ROOM}", "--min-idle=0")
        self.rule("k", f"--amount={self.field}")
        self.sent = 0
        for number in range(4):
            self.rule(f"passing{number}", name="edited")
            self.send_new(FLOOD)
            self.check_totals()
            self.ctl("remove-trigger", "edited")
            self.eventually(self.has_room_again)
            self.check_totals()
            if number == 0:
                early = self.holdings()
        self.eventually(lambda: [(now, then) for now, then in zip(
            itertools.chain(*self.holdings()), itertools.chain(*early)) if now > then], [])


class User(Churn, test_room.UserRoom):
    def send_each(self, first, count):
        """A child sends a tenth of them."""
        self.app.do("children", 1, "value_each", first, count // 10,
                    "value_each", first + count // 10, count - count // 10)


class Kernel(Churn, test_room.Room, tracing.TracingTest):
    field = test_room.Kernel.field
    begin = test_room.Kernel.begin
    rule = test_room.Kernel.rule

    def send_each(self, first, count):
        self.app.do("seek_each", first, count)
