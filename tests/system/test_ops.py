"""Events run ops, with hints and vector instructions, which have to count as plain steps do."""

import json
import os
import random
import re
import time
from collections import Counter

import harness

ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFG"
TEXTS = ["-", "é", "\x01", "a\x01", "b", *(ALPHABET[:length] for length in range(42)),
         *(ALPHABET[:length] + "_" for length in (6, 7, 14, 15, 22, 30, 31))]
NUMBERS = [0, 1, 2, 3, 4, 5, 9, 10, 11, 256, 257, -1, -7, 2**32, 2**62 + 1, -2**63]


def make_events(count=4000):
    """(gap, number, text); most texts are near the end of their page."""
    choose = random.Random(1).choice
    return [(choose([*range(40), 500, 2000]), choose(NUMBERS), choose(TEXTS)) for _ in range(count)]


def matches(pattern, text):
    return text != "-" and bool(re.fullmatch(".*".join(pattern.split("*")), text))


def make_filter(choose, depth):
    """(its text, the same as a function of an event's number and text)"""
    if depth:
        left, right = (make_filter(choose, choose(range(depth))) for _ in range(2))
        return choose([
            (f"({left[0]} && {right[0]})", lambda n, t: left[1](n, t) and right[1](n, t)),
            (f"({left[0]} || {right[0]})", lambda n, t: left[1](n, t) or right[1](n, t)),
            (f"!({left[0]} || {right[0]})", lambda n, t: not (left[1](n, t) or right[1](n, t)))])
    bound = choose(NUMBERS[:13])
    pattern = choose(["a*", "*_", "*d*", "abc", "a*f*", "*"])
    return choose([
        (f"s < {bound}", lambda n, _: n < bound), (f"{bound} <= s", lambda n, _: bound <= n),
        (f"s != {bound}", lambda n, _: n != bound), ("s", lambda n, _: n != 0),
        ("(u & 2)", lambda n, _: n & 2 != 0), ("(u & 3) == 1", lambda n, _: n & 3 == 1),
        (f"d > {bound}", lambda n, _: n / 4 > bound), ("0.5 >= d", lambda n, _: n <= 2),
        ("$ctx.vpid > 0", lambda *_: True), ("(s >> 1) == 2", lambda n, _: n in (4, 5)),
        (f'text == "{pattern}"', lambda _, t: matches(pattern, t)),
        (f'text != "{pattern}"', lambda _, t: not matches(pattern, t))])


class Ops(harness.TallyTest):
    daemon_options = ("--cpu-count=5",)
    environment = {}

    def setUp(self):
        super().setUp()
        self.session()

    def emit_all(self, events):
        self.execute("edges", env=self.environment,
                     input="".join(f"{gap} {number} {text}\n" for gap, number, text in events))

    def add_triggers(self, triggers):
        """Each is an event, a filter or None, and its actions."""
        file = self.dir / "triggers.yaml"
        file.write_text(json.dumps({"version": 1, "triggers": [
            {"name": f"t{index}",
             "condition": {"event-rule-matches": {"type": "user", "name": event,
                                                  **({"filter": text} if text else {})}},
             "action": [{"incr-map-value": {"session": "s", "channel": "c", **action}}
                        for action in actions]}
            for index, (event, text, *actions) in enumerate(triggers)]}))
        self.ctl("load", file)

    def assert_filters(self, filters, events=None):
        events = events or make_events()
        self.add_triggers([(f"edge:{index % 12}", text, {"key": f"k{index}"})
                           for index, text in enumerate(filters)])
        self.emit_all(events)
        totals = self.totals()
        self.assertEqual({text: totals[f"k{index}"] for index, text in enumerate(filters)},
                         {text: sum(passes(number, value) for _, number, value in events)
                          for text, passes in filters.items()})

    def test_a_range_of_any_field(self):
        self.assert_filters({
            "s >= 0": lambda n, _: n >= 0,
            "s != 10": lambda n, _: n != 10,
            "s > 2 && s <= 256": lambda n, _: 2 < n <= 256,
            "u & 6 == 2": lambda n, _: n & 6 == 2,
            "u < 0": lambda n, _: n < 0,
            "!u": lambda n, _: n == 0,
        })

    def test_a_literal_of_any_length(self):
        self.assert_filters({
            **{f'text == "{ALPHABET[:length]}"': lambda _, t, n=length: t == ALPHABET[:n]
               for length in (0, 3, 15, 16)},
            **{f'text == "{ALPHABET[:length]}*"': lambda _, t, n=length: t[:n] == ALPHABET[:n]
               for length in (1, 15, 16, 17)},
            'text == "*"': lambda _, t: t != "-",
            'text != "abc"': lambda _, t: t != "abc",
            'text != "abc*"': lambda _, t: t[:3] != "abc",
        })

    def test_a_glob_with_pieces_of_any_length(self):
        long = ALPHABET * 3
        patterns = ["*a", "**c**", "a*a", "ab*bc", "*b*b*", "a*c*e*g*", "*a*", "*ab*c"]
        for size in 1, 2, 31, 32, 33, 64, 65:
            piece = long[40:40 + size]
            patterns += [long[:size], f"{long[:size]}*", f"*{piece}", f"*{piece}*",
                         f"{long[:size]}*G", f"a*{piece}*{piece[:3]}*"]
        texts = ["-", "aa", "abbc", *(long[:length] for length in range(len(long)))]
        self.assert_filters({f'text == "{pattern}"': lambda _, t, p=pattern: matches(p, t)
                             for pattern in patterns},
                            [(gap, 0, text) for text in texts for gap in (0, 1, 17, 31, 32)])

    def test_a_star_that_is_escaped_is_a_byte(self):
        self.assert_filters({r'text == "*\**b" || s': lambda _, t: t == "a*b"},
                            [(0, 0, text) for text in ("a*b", "axb", "a*")])

    def test_comparisons_that_are_joined_in_any_way(self):
        choose = random.Random(2).choice
        many = " || ".join(f"s == {number}" for number in range(3, 43))
        self.assert_filters({**dict(make_filter(choose, 4) for _ in range(150)),
                             many: lambda n, _: 3 <= n < 43}, make_events(500))

    def test_labels_of_every_length_at_the_end_of_a_page(self):
        texts = [(ALPHABET * 12)[:length] + last for length in [*range(130), 255, 256, 490]
                 for last in ("", "_")]
        self.count("k", "edge:0", "--by=text")
        self.emit_all([(gap, 0, text) for gap in (0, 1, 30, 31, 32, 99) for text in texts])
        self.assertEqual(self.totals(), {f'k{{text="{text}"}}': 6 for text in texts})

    def test_steps_that_share_labels_filters_or_keys(self):
        events = [(gap, abs(number) % 1000, text) for gap, number, text in make_events()
                  if text[:1] in "ab"]
        by_text = {"by": "text"}
        self.add_triggers([
            ("edge:0", "s > 4", {"key": "high", **by_text}, {"key": "once", **by_text}),
            ("edge:0", "s < 2", {"key": "once", **by_text}),
            ("edge:0", None, {"key": "sum", "amount": "s", **by_text}, {"key": "all"},
             {"key": "max", "max": "s", **by_text}, {"key": "min", "min": "u", **by_text},
             {"key": "h", "histogram": "s", **by_text}, {"key": "two", "amount": 2, **by_text},
             {"key": "wide", "by": ["sign", "s", "text", "u", "$ctx.vuid"]}),
            ("edge:0", "s > 2", {"key": "once", **by_text},
             {"key": "pair", "by": ["sign", "text"]})])
        self.emit_all(events)
        uid = os.getuid()
        expected = Counter({"all": len(events)})
        for _, n, text in events:
            label = f'{{text="{text}"}}'
            expected += {f"high{label}": n > 4, f"once{label}": n != 2, f"two{label}": 2,
                         f'pair{{sign="plus",text="{text}"}}': n > 2, f"h{label}[count]": 1,
                         f"h{label}[sum]": n, f"sum{label}": n,
                         f'wide{{sign="plus",s="{n}",text="{text}",u="{n}",vuid="{uid}"}}': 1}
            expected[f"max{label}"] = max(n, expected[f"max{label}"])
        totals = self.totals()
        self.assertEqual({key: value for key, value in totals.items()
                          if value and not re.search(r"\d]$|^min", key)}, +expected)
        for text in {text for *_, text in events}:
            self.assertEqual(totals[f'min{{text="{text}"}}'],
                             min(n for _, n, other in events if other == text))

    def test_more_series_than_the_cache_holds(self):
        events = [(100, 3 << 32 * (turn % 2), f"t{number}") for turn in range(4)
                  for number in range(600)]
        self.count("h", "edge:*", "--by=text", "--histogram=s", "--buckets=" +
                   ",".join(str(bound) for bound in range(128)))
        self.emit_all(events)
        totals = self.totals()
        self.assertEqual({(totals[f'h{{text="t{number}"}}[count]'],
                           totals[f'h{{text="t{number}"}}[sum]']) for number in range(600)},
                         {(48, 24 * (3 + (3 << 32)))})

    def test_labels_of_each_type(self):
        events = make_events() + [(100, number % 300, f"t{number % 300}") for number in range(900)]
        for index, field in enumerate(["text", "s", "u"]):
            self.count("k", f"edge:{index}", f"--by={field}")
        self.emit_all(events)
        self.assertEqual(self.totals(), Counter(
            f'k{{{field}="{value}"}}' for _, number, text in events for field, value in
            {"text": "(null)" if text == "-" else text, "s": number, "u": number % 2**64}.items()))

    def test_histograms_whose_slots_straddle_rows(self):
        events = [(100, number, "a") for number in [*range(-2, 70), 2**40, 2**40 + 1] * 3]
        bounds = list(range(0, 64, 2))
        self.count("odd-slot", "edge:0", "--by=text")
        self.count("powers", "edge:1", "--histogram=s")
        self.count("listed", "edge:2", "--histogram=s", f"--buckets={','.join(map(str, bounds))}")
        self.emit_all(events)
        totals = self.totals()
        for name in ("powers", "listed"):
            self.assertEqual((totals[f"{name}[count]"], totals[f"{name}[sum]"]),
                             (len(events), sum(number for _, number, _ in events)))
        self.assertEqual([totals[f"listed[{bound - 1}..{bound}]"] for bound in bounds[1:]],
                         [6] * len(bounds[1:]))
        self.assertEqual([totals[f"powers[{key}]"] for key in ("..-1", 0, 1, 2, "3..4", "33..64")],
                         [6, 3, 3, 3, 6, 96])

    def test_octaves_that_share_a_hint(self):
        self.count("h", "edge:0", "--histogram=s")
        self.emit_all([(100, number, "a") for number in (3, 3 << 32, 4) * 5])
        totals = self.totals()
        self.assertEqual((totals["h[3..4]"], totals[f"h[{2**33 + 1}..{2**34}]"]), (10, 5))

    def test_a_sum_that_wraps_is_flagged(self):
        self.count("h", "edge:0", "--histogram=s")
        self.emit_all([(100, 2**62 + 1, "a")] * 99)
        self.assertEqual(self.totals()["h[sum]"] % 2**64, 99 * (2**62 + 1) % 2**64)
        self.assertEqual(self.sql("SELECT DISTINCT key FROM vmap WHERE has_overflow"),
                         [("h[sum]",)])


class WithoutAvx2(Ops):
    environment = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2"}


class WithoutRseq(Ops):
    environment = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}


class Hints(harness.TallyTest):
    def test_a_maximum_starts_afresh_after_a_clear(self):
        self.session()
        self.count("top", "app:sample", "--max=s")
        self.count("tops", "app:sample", "--max=s", "--by=text")
        app = self.launch("sample", 500, 9, 0, 0, "a")
        self.ctl("clear")
        app.do("sample", 500, 4, 0, 0, "a")
        self.assertEqual(self.totals(), {"top": 4, 'tops{text="a"}': 4})

    def test_a_child_does_not_count_where_its_parent_did(self):
        self.session("--buffer-ownership=process")
        self.count("k", "app:sample", "--by=text")
        sample = ["sample", 500, 0, 0, 0, "a"]
        self.launch(*sample, "clone", 1, *sample)
        self.wait_for_retirement(living=1)
        self.assertEqual(self.by_group(), {("user-per-process", 'k{text="a"}'): 500,
                                           ("shared", 'k{text="a"}'): 500})


class Context(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.session()

    def test_every_thread_and_child_has_ids_of_its_own(self):
        self.count("k", "app:ping", "--by=$ctx.vpid", "--by=$ctx.vtid")
        app = self.launch("ping", 500, "threads", 2, "ping", 501, "children", 1, "ping", 502,
                          "_Fork", 1, "ping", 503, "clone", 1, "ping", 504)
        rows = [(count, *map(int, re.findall(r"\d+", key))) for key, count in self.totals().items()]
        self.assertEqual(sorted((count, pid == app.pid, tid == pid) for count, pid, tid in rows),
                         [(500, True, True), (501, True, False), (501, True, False),
                          (502, False, True), (503, False, True), (504, False, True)])

    def test_the_process_has_its_first_thread_s_name(self):
        self.count("k", "app:ping", "--by=$ctx.procname", "--by=$ctx.thread")
        self.emit("ping", 500, "name", "boss", "ping", 600,
                  "threads", 1, "both", "name", "hand", "ping", 700,
                  "name", "chief", "threads", 1, "both", "name", "hand", "ping", 800)
        self.assertEqual(self.totals(), {
            'k{procname="workload",thread="workload"}': 500,
            'k{procname="boss",thread="boss"}': 600, 'k{procname="boss",thread="hand"}': 700,
            'k{procname="chief",thread="hand"}': 800})

    def test_a_busy_thread_has_its_new_name_by_the_next_tick(self):
        self.count("k", "app:ping", "--by=$ctx.procname", "--by=$ctx.thread")
        app = self.launch("ping", 50_000, "name", "new")
        coarse_clock = 6
        renamed_at = time.clock_gettime(coarse_clock)
        self.eventually(lambda: time.clock_gettime(coarse_clock) > renamed_at)
        app.do("ping", 9)
        self.assertEqual(self.totals(), {'k{procname="workload",thread="workload"}': 50_000,
                                         'k{procname="new",thread="new"}': 9})

    def test_events_that_have_had_an_old_name_leave_a_mark_on_their_metric(self):
        self.count("named", "app:ping", "--by=$ctx.thread")
        self.count("all", "app:ping")
        self.emit("ping", 50_000, "name", "new", "ping", 9)
        shown = self.ctl("show-maps")
        self.assertRegex(shown, r"(?m)^all +50,?009$")
        if self.totals().get('named{thread="new"}') != 9:
            self.assertIn("a busy process changed its name", shown)

    def test_a_busy_thread_that_keeps_changing_its_name_has_each_at_once(self):
        self.count("k", "app:ping", "--by=$ctx.thread")
        self.emit(*["name", "a", "ping", 5000, "name", "b", "ping", 4000] * 10)
        self.assertEqual(self.totals(), {'k{thread="a"}': 50_000, 'k{thread="b"}': 40_000})
        self.assertNotIn("partial", self.ctl("show-maps"))
