"""A site with one simple rule runs code of its own, which has to count as the general code does."""

import random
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


class Shortcuts(harness.TallyTest):
    daemon_options = ("--cpu-count=5",)
    environment = {}

    def setUp(self):
        super().setUp()
        self.session()

    def emit_all(self, events):
        self.execute("edges", env=self.environment,
                     input="".join(f"{gap} {number} {text}\n" for gap, number, text in events))

    def assert_filters(self, filters):
        events = make_events()
        for index, text in enumerate(filters):
            self.count(f"k{index}", f"edge:{index}", rule=[f"--filter={text}"])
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

    def test_labels_beyond_the_number_that_are_remembered(self):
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

    def test_a_sum_that_wraps_is_flagged(self):
        self.count("h", "edge:0", "--histogram=s")
        self.emit_all([(100, 2**62 + 1, "a")] * 99)
        self.assertEqual(self.totals()["h[sum]"] % 2**64, 99 * (2**62 + 1) % 2**64)
        self.assertEqual(self.sql("SELECT DISTINCT key FROM vmap WHERE has_overflow"),
                         [("h[sum]",)])


class WithoutRseq(Shortcuts):
    environment = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}
