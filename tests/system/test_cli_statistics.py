"""The options for statistics and room, and how tallyctl shows and exports what they count."""

import csv
import io
import json
import math
import random
import re
import subprocess

import harness


def real(number, text="="):
    return ("sample", 1, 0, 0, number, text)


def values(*numbers):
    return [word for number in numbers for word in ("value", number)]


def texts(*words):
    return [word for text in words for word in ("text", text)]


class Case(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.session("--buffer-ownership=process")

    def show(self, *options):
        return self.ctl("show-maps", *options)

    def channel_json(self, verb="export-maps", *options):
        return json.loads(self.ctl(verb, *options, "--format=json"))["channels"][0]

    def keys(self):
        return {key["key"]: key for key in self.channel_json()["keys"]}

    def rows(self, record):
        reader = csv.DictReader(io.StringIO(self.ctl("export-maps", "--format=csv")))
        rows = list(reader)
        for row in rows:
            self.assertEqual(list(row), reader.fieldnames)
            self.assertNotIn(None, row.values())
        return [row for row in rows if row["record"] == record]


class Options(Case):
    def test_each_option_is_saved_and_loads_as_the_same(self):
        self.channel("d", "--min-idle=0", "--expire-after=90")
        self.count("a", "app:sample", "--min=s", name="a")
        self.count("b", "app:sample", "--max=s", "--by=text", "--max-series=7",
                   "--expire-after=1.5s", name="b")
        self.count("c", "app:sample", "--set=d", name="c")
        self.count("d", "app:sample", "--amount=s", "--gauge", name="d")
        self.count("e", "app:sample", "--histogram=d", "--buckets=-0.5,1e-3,0.1,2", name="e")
        self.count("f", "app:sample", "--histogram=d", "--buckets=1.0,2e1", name="f")
        self.ctl("save", self.dir / "all.yaml")
        saved = (self.dir / "all.yaml").read_text()
        for line in ("min-idle: 0s", "expire-after: 90s", "min: s", "max: s", "max-series: 7",
                     "expire-after: 1500ms", "set: d", "gauge: true",
                     "buckets: [-0.5, 0.001, 0.1, 2]", "buckets: [1, 20]"):
            self.assertIn(f" {line}\n", saved.replace("'", ""))
        self.ctl("destroy", "s")
        for name in "abcdef":
            self.ctl("remove-trigger", name)
        self.ctl("load", self.dir / "all.yaml")
        self.assertEqual(self.ctl("save", "-"), saved)
        self.assertRegex(self.ctl("list", "s"), r"MIN IDLE +EXPIRE AFTER\n.*\nd .* 0s +90s\n")

    def test_a_bad_value_or_combination_is_named(self):
        event = ["--condition=event-rule-matches", "--type=user"]
        for options, words in [
                (["--min=a", "--max=a"], "--min and --max cannot"),
                (["--set=a", "--amount=2"], "--amount and --set cannot"),
                (["--gauge", "--histogram=a"], "--histogram and --gauge cannot"),
                (["--max=1x"], "no field name"),
                (["--max-series=3"], "--max-series needs --by"),
                (["--by=a", "--max-series=0"], "an integer from 1"),
                (["--by=a", "--expire-after=0"], "from 1ms"),
                (["--by=a", "--expire-after=1d"], "such as 100ms"),
                (["--by=a", "--expire-after=-1"], "such as 100ms"),
                (["--by=a", "--expire-after=99999h"], "to 87600h"),
                (["--histogram=a", "--buckets=0.5,nan"], "takes numbers"),
                (["--histogram=a", "--buckets=0.5,0.25"], "0.25 follows 0.5")]:
            with self.subTest(options):
                self.assertIn(words, self.refused("add-trigger", *event,
                                                  *self.increment("k", *options)))
        self.assertIn("no event rule", self.refused("add-trigger", "--condition=process-exited",
                                                    *self.increment("k", "--max=a")))
        self.assertIn("cannot be a gauge", self.refused(
            "add-trigger", "--condition=event-rule-matches", "--type=kernel:pmu",
            "--name=task-clock", "--action=incr-map-value", "-cc", "-kk", "--gauge"))
        self.assertIn("--min-idle takes", self.refused("add-map-channel", "-tuser", "--min-idle=x"))


class Statistics(Case):
    def test_the_shown_percentiles_are_those_of_sorting(self):
        generator = random.Random(1)
        samples = [generator.lognormvariate(-3, 2) for _ in range(500)]
        self.count("h", "app:sample", "--histogram=d")
        for half in samples[:250], samples[250:]:
            self.emit(*[word for sample in half for word in real(sample)])
        samples.sort()
        self.ctl("snapshot", self.dir / "file")
        for text in self.show(), self.ctl(f"--from={self.dir / 'file'}", "show-maps"):
            shown = {name: float(number)
                     for name, number in re.findall(r"(min|max|p\d\d) ([\d.e-]+)", text)}
            self.assertAlmostEqual(shown["min"] / samples[0], 1, 4)
            self.assertAlmostEqual(shown["max"] / samples[-1], 1, 4)
            for percent in 50, 90, 99:
                exact = samples[math.ceil(5 * percent) - 1]
                self.assertAlmostEqual(shown[f"p{percent}"], exact, delta=0.022 * exact)
        exported = self.keys()["h[count]"]["distribution"]
        self.assertEqual((exported["min"], exported["max"], exported["is_estimate"]),
                         (samples[0], samples[-1], False))
        self.assertEqual(self.sql("SELECT p90 FROM distributions"), [(exported["p90"],)])

    def test_known_units_get_a_prefix_and_others_stay(self):
        self.count("sent", "app:sample", "--amount=u", "--unit=bytes")
        self.count("jobs", "app:sample", "--amount=u", "--unit=jobs")
        self.count("h", "app:sample", "--histogram=s", "--unit=us")
        self.emit("sample", 1, 1200, 3565158, 0, "=")
        text = self.show()
        self.assertRegex(text, r"jobs +3565158  jobs\nsent +3565158  3.4 MiB\n")
        self.assertIn("count 1, sum 1.2 ms, mean 1.2 ms, min 1.2 ms, max 1.2 ms, p50 1.2 ms", text)

    def test_a_sum_of_doubles_has_its_fraction_everywhere(self):
        self.count("k", "app:sample", "--amount=d")
        self.launch(*real(0.125), *real(0.25))
        self.assertRegex(self.show("--non-init-values"), r"\nk +0.375\n")
        self.assertEqual(self.keys()["k"]["real_value"], 0.375)
        self.assertEqual(self.sql("SELECT value FROM real_values"), [(0.375,)])
        self.assertEqual([row["real_value"] for row in self.rows("real")], ["0.375"])

    def test_bounds_that_are_not_integers_give_estimates_inside_their_buckets(self):
        self.count("h", "app:sample", "--histogram=d", "--buckets=0.1,0.25,0.5,1")
        self.emit(*real(0.05), *real(0.6), *real(0.7), *real(0.9))
        self.assertIn("min 0.05, max 0.9, p50 ~0.633, p90 0.9, p99 0.9\n", self.show())
        self.assertEqual([(key["above"], key["up_to"], key["value"])
                          for key in self.keys().values() if "up_to" in key],
                         [(None, 0.1, 1), (0.5, 1, 3)])

    def test_each_owner_shows_its_own_maximum_and_a_cpu_shows_none(self):
        self.count("k", "app:sample", "--max=s")
        self.launch(*values(3, -1))
        self.launch(*values(8, 5))
        self.assertRegex(self.show(), r"\nk +8  maximum\n")
        self.assertEqual(sorted(re.findall(r"\nk +(\S+)", self.show("--per=owner"))),
                         ["-", "3", "8"])
        self.assertEqual(set(re.findall(r"\nk +(\S+)", self.show("--per=cpu"))), {"-"})

    def test_the_new_drops_have_their_advice(self):
        self.count("k", "app:sample", "--amount=d")
        self.emit(*real(-1), *real("nan"))
        self.assertRegex(self.show(), r"1 event: negative amount .*--gauge.*\n"
                                      r"Dropped 1 event: not finite .*--filter")


class Room(Case):
    def test_the_label_that_uses_the_room_is_named(self):
        self.channel("small", "--max-key-count=20")
        self.count("noise", "app:item", "--by=colour", "--by=n", channel="small")
        self.emit("item", 100)
        self.assertRegex(self.show(), r"Short of room: label n of noise has (\d+) values, in \1 "
                                      r"series \(--max-key-count=20\)\n")

    def test_the_overflow_series_is_marked(self):
        self.count("k", "app:sample", "--by=text", "--max-series=2")
        self.emit(*texts("a", "b", "c", "d", "d"))
        self.assertRegex(self.show(), r'(?s)k{overflow="true"} +3\n.*label text of k has 2 values, '
                                      r'in 2 series \(--max-series=2\)')
        self.assertIn("(--max-key-count=4096, or a --max-series)",
                      self.execute("tallyctl", "show-maps", stderr=subprocess.STDOUT).stdout)
        key = self.keys()['k{overflow="true"}']
        self.assertEqual((key["labels"], key["is_overflow_series"]), ({"overflow": "true"}, True))

    def test_the_expired_total_is_in_every_output(self):
        self.count("k", "app:sample", "--by=text", "--expire-after=100ms")
        self.emit(*texts("a", "b", "b"))
        self.eventually(lambda: "\nExpired from k: 2 series, total 3\n" in self.show())
        self.assertEqual(self.channel_json()["expired"], [{
            "name": "k", "kind": "counter", "labels": ["text"], "series": 2, "value": 3,
            "overflow": False}])
        self.assertEqual(self.sql("SELECT metric, series, value FROM expired"), [("k", 2, 3)])
        self.assertEqual([(row["name"], row["expired_series"], row["real_value"], row["value"])
                          for row in self.rows("expired")], [("k", "2", "3", "")])

    def test_a_diff_across_an_expiry_adds_up_to_what_was_counted(self):
        self.channel("d", "--max-key-count=2", "--min-idle=0")
        self.count("k", "app:sample", "--by=text", channel="d")
        self.emit(*texts(*"aaaaabb"))
        self.ctl("snapshot", self.dir / "a")
        for text in "bxyza":
            self.emit("text", text)
            self.show()
        self.ctl("snapshot", self.dir / "b")
        difference = self.channel_json("diff", self.dir / "a", self.dir / "b")
        changes = {key["key"]: key["change"] for key in difference["keys"]}
        self.assertEqual((changes['k{text="a"}'], changes['k{text="b"}']), (1, None))
        self.assertEqual(sum(filter(None, changes.values())) + difference["expired"][0]["change"],
                         5)
        self.assertRegex(self.ctl("diff", self.dir / "a", self.dir / "b"),
                         r'"a"} +5 +1 +\+1  expired and returned\n.*"b"} +2 +- +expired\n')

    def test_clear_keys_forgets_only_the_series_made_from_fields(self):
        self.count("plain", "app:sample")
        self.count("k", "app:sample", "--by=text")
        self.emit("text", "a")
        self.assertEqual(self.totals(), {"plain": 1, 'k{text="a"}': 1})
        self.ctl("clear", "--keys")
        self.assertEqual(self.totals(), {"plain": 0})
