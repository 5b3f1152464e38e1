"""show-maps and export-maps."""

import os
import re

import harness

HOSTILE_KEYS = [
    "it's", 'say "hi"', "back\\slash", "new\nline", r"new\x0aline", "cr\r\nlf", "\x1b[2J", "\x9b2J",
    os.fsdecode(b"\xff"), os.fsdecode(b"\xe4\xb8"), "中文", "=1+1", "x", "x ", " x", "x\u200b",
    "x\u00a0", "\u202ex", "%s%n", "');DROP TABLE keys;--", "a\n.quit\n", "12", "NULL", "k" * 511,
]


def rows(text):
    """The rows of show-maps' tables of counters, as lists of cells."""
    return [re.split("  +", line) for line in text.splitlines()
            if re.match(r"\S.*  -?\d", line)]


class Maps(harness.TallyTest):
    def add(self, key, amount=1, channel="c"):
        self.ctl("add-value", "-c", channel, "-k", key, f"--amount={amount}")

    def show(self, *options, **run_options):
        return self.ctl("show-maps", *options, **run_options)

    def shown(self, *options):
        return [(key, int(value)) for key, value, *_ in rows(self.show(*options))]


class Tables(Maps):
    def setUp(self):
        super().setUp()
        self.session()

    def test_columns_are_aligned_also_for_wide_characters(self):
        self.add("中文字", 1234567)
        self.add("a", -5)
        self.assertEqual(self.show(), "Session s (started)\n\nChannel c (user)\n"
                                      "KEY       VALUE\n"
                                      "a            -5\n"
                                      "中文字  1234567\n")

    def test_rows_are_sorted_limited_and_selected(self):
        for key, amount in ("b", 10), ("ab", 9), ("c", 0), ("aa", -1):
            self.add(key, amount)
        for options, keys in [
            ([], "aa ab b c"),
            (["--sort-order=desc"], "c b ab aa"),
            (["--sort-by=value"], "aa c ab b"),
            (["--sort-by=value", "--sort-order=desc", "--limit=2"], "b ab"),
            (["--non-init-values"], "aa ab b"),
            (["--key=c", "--key-glob=a*"], "aa ab c"),
            (["--key=a*"], ""),
        ]:
            self.assertEqual([key for key, _ in self.shown(*options)], keys.split(), options)

    def test_a_key_is_selected_with_all_its_labels_or_with_some(self):
        self.count("k", "app:item", "--by=colour")
        self.count("k2", "app:item", "--by=colour")
        self.count("h", "app:item", "--by=colour", "--histogram=n")
        self.emit("item", 3)
        self.assertEqual(self.shown("--key=k"), self.shown("--key-glob=k{*"))
        self.assertEqual(len(self.shown("--key=k")), 3)
        self.assertEqual(self.shown('--key=k{colour="red"}'), [('k{colour="red"}', 1)])
        self.assertEqual(self.show("--key=h").count(": count 1, "), 3)

    def test_channels_are_selected_by_name_and_type(self):
        self.channel("other")
        self.add("in-c")
        self.add("in-other", channel="other")
        self.assertEqual(self.shown("-c", "other"), [("in-other", 1)])
        self.assertEqual(len(self.shown("-c", "other", "-c", "c", "-t", "user")), 2)
        self.assertEqual(self.shown("--type=kernel"), [])
        self.assertIn("did you mean 'other'", self.refused("show-maps", "-c", "ohter"))

    def test_a_wrapped_value_is_marked(self):
        self.add("k", 2**63 - 1)
        self.add("k")
        self.assertEqual(rows(self.show()), [["k", str(-2**63), "overflow"]])

    def test_a_sum_that_does_not_fit_is_marked(self):
        self.add("k", 2**63 - 1)
        self.count("k", "app:ping")
        self.emit("ping", 1)
        self.assertEqual(rows(self.show()), [["k", str(-2**63), "overflow"]])

    def test_drops_are_shown_and_exported(self):
        self.channel("small", "--max-key-count=2")
        self.count("k", "app:item", "--by=colour", channel="small")
        self.emit("item", 6)
        self.assertIn("\nDropped 2 events: map full", self.show())
        self.assertEqual(self.drops("small"), {"map-full": 2})

    def test_reset_clears_the_channels_that_it_shows_and_no_other(self):
        self.channel("other")
        self.add("k", 3)
        self.add("k", 4, channel="other")
        self.assertEqual(self.shown("--reset", "--channel=c"), [("k", 3)])
        self.assertEqual(self.shown("--reset"), [("k", 0), ("k", 4)])
        self.assertEqual(self.shown(), [("k", 0), ("k", 0)])

    def test_reset_clears_nothing_that_it_cannot_show(self):
        self.add("k", 3)
        for option in "--key=x", "--key-glob=x*", "--limit=1", "--uid=0", "--cpu-id=0", "--system":
            self.assertIn("--reset would clear", self.refused("show-maps", "--reset", option))
        self.refused("show-maps", "--reset", "-c", "c", "-c", "missing")
        with open("/dev/full", "w") as full:
            self.refused("show-maps", "--reset", stdout=full)
        self.assertEqual(self.totals(), {"k": 3})


class Owners(Maps):
    # So that there is always a CPU after the one that counts.
    daemon_options = (f"--cpu-count={max(os.sched_getaffinity(0)) + 2}",)

    def test_owners_and_cpus_are_selected_and_told_apart(self):
        cpu = min(os.sched_getaffinity(0))
        self.session("--buffer-ownership=process")
        self.count("k", "app:ping")
        one = self.launch("cpu", cpu, "ping", 1)
        ten = self.launch("cpu", cpu, "ping", 10)
        self.add("k", 100)
        for options, values in [
            ([], [111]),
            (["--all-pids"], [11]),
            ([f"--pid={ten.pid}", "--shared"], [110]),
            ([f"--pid={ten.pid}", "--all-pids"], [11]),
            (["--all-uids", "--uid=0"], []),
            ([f"--cpu-id={cpu}"], [111]),
            ([f"--part-id={cpu + 1}"], [100]),
            (["--per=owner"], [1, 10, 100]),
            (["--per=part", f"--cpu-id={cpu}"], [1, 10, 100]),
        ]:
            self.assertEqual(sorted(value for _, value in self.shown(*options)), values, options)
        self.assertIn(f", PID {one.pid} (workload), CPU {cpu}\n", self.show("--per=cpu"))

    @harness.needs_root
    def test_a_user_is_selected_by_name_or_number(self):
        self.session()
        self.count("k", "app:ping")
        self.emit("ping", 1)
        self.emit("ping", 10, user=harness.ALICE)
        self.assertEqual(self.shown("--uid=root"), [("k", 1)])
        self.assertEqual(self.shown(f"--uid={harness.ALICE}"), [("k", 10)])


class Histograms(Maps):
    def sample(self, values, *options):
        self.session()
        self.count("h", "app:sample", "--histogram=s", *options)
        self.emit(*[word for value in values for word in ("value", value)])

    def test_buckets_are_bars_in_numeric_order_with_their_gaps(self):
        self.sample([-5, 0, 1, 256, 257, 268])
        self.assertEqual(self.show(env={"LC_ALL": "C"}).splitlines()[3:], [
            "h: count 6, sum 777, mean 129.5, min -5, max 268, p50 1, p90 268, p99 268",
            "      BUCKET  COUNT",
            "      [..-1]      1  " + "#" * 20,
            "         [0]      1  " + "#" * 20,
            "         [1]      1  " + "#" * 20,
            "    [2..128]      0",
            "  [129..256]      1  " + "#" * 20,
            "  [257..512]      2  " + "#" * 40])

    def test_percentiles_of_even_samples_are_right(self):
        self.sample(range(1, 101), "--buckets=0,25,50,75,100")
        self.assertIn("p50 ~50, p90 ~90, p99 ~99\n", self.show())

    def test_the_extremes_close_an_open_bucket_but_a_cpu_has_only_its_bound(self):
        self.sample([1, 2, 5000], "--buckets=10")
        self.assertIn("min 1, max 5000, p50 ~8, p90 5000, p99 5000\n", self.show())
        self.assertIn("p90 >= 11, p99 >= 11\n", self.show("--per=cpu"))

    def rebucket(self, buckets, *values):
        self.ctl("remove-trigger", "trigger0")
        self.count("h", "app:sample", "--histogram=s", f"--buckets={buckets}")
        self.emit(*[word for value in values for word in ("value", value)])

    def test_the_samples_of_earlier_bounds_are_expired_and_give_no_percentile(self):
        self.sample([900], "--buckets=1000")
        self.rebucket("10,100", 50)
        self.assertIn("count 1, sum 50, mean 50.0, min 50, max 50, p50 50,", self.show())
        self.assertRegex(self.show(), r"Expired from h: \d+ series, count 1, sum 900\n")

    def test_empty_buckets_of_earlier_bounds_are_not_shown(self):
        self.sample([3, 40, 200])
        self.ctl("clear")
        self.rebucket("0,100,1000", 50, 500)
        self.assertEqual(re.findall(r"(\[\S*\]) +(\d+)", self.show()),
                         [("[1..100]", "1"), ("[101..1000]", "1")])

    def test_a_cpu_that_does_not_exist_is_refused(self):
        self.sample([1])
        self.assertIn("no CPU 9999", self.refused("show-maps", "--cpu-id=9999"))

    def test_a_part_selected_alone_is_a_plain_row(self):
        self.sample([3, 4])
        self.assertEqual(self.shown("--key=h[sum]"), [("h[sum]", 7)])
        self.assertIn("h: count 2", self.show("--key=h"))


class HostileKeys(Maps):
    def setUp(self):
        super().setUp()
        self.session()
        self.ctl("add-trigger", "--condition=session-stopped",
                 *[word for amount, key in enumerate(HOSTILE_KEYS, 1)
                   for word in self.increment(key, f"--amount={amount}")])
        self.ctl("stop")
        self.expected = {key: amount for amount, key in enumerate(HOSTILE_KEYS, 1)}

    def test_a_table_shows_only_what_is_visible_and_loses_nothing(self):
        for locale in "C", "C.UTF-8":
            text = self.show(env={"LC_ALL": locale})
            self.assertRegex(text, r"^[ -~\n]*$" if locale == "C" else r"^[ -~\n中文]*$")
            decoded = {harness.unescaped(key): int(value) for key, value in rows(text)}
            self.assertEqual(decoded, self.expected)

    @harness.needs("sqlite3")
    def test_every_key_passes_through_the_sqlite_shell_as_text(self):
        query = "SELECT hex(key), typeof(key), value FROM vmap;"
        result = self.execute("sqlite3", "-bail", input=self.ctl("export-maps") + query)
        self.assertCountEqual(result.stdout.splitlines(), [
            f"{os.fsencode(key).hex().upper()}|text|{amount}"
            for key, amount in self.expected.items()])


class Export(Maps):
    daemon_options = ("--cpu-count=300",)

    def test_every_map_has_a_row_for_every_key(self):
        self.session()
        self.add("shared")
        self.count("pings", "app:ping")
        self.emit("ping", 3)
        self.assertEqual(
            self.sql("SELECT group_type, key, COUNT(*), COUNT(DISTINCT part_id), SUM(value) "
                     "FROM vmap GROUP BY 1, 2 ORDER BY 1, 2"),
            [("shared", "pings", 1, 0, 0), ("shared", "shared", 1, 0, 1),
             ("user-per-user", "pings", 300, 300, 3), ("user-per-user", "shared", 300, 300, 0)])

    def test_channels_share_the_table_of_keys(self):
        self.session()
        self.channel("d")
        for channel, key, amount in ("c", "z", 1), ("c", "both", 2), ("d", "both", -2**63):
            self.add(key, amount, channel)
        self.assertEqual(self.sql("SELECT channel_name, key, value FROM vmap ORDER BY 1, 2"),
                         [("c", "both", 2), ("c", "z", 1), ("d", "both", -2**63)])

    def test_the_script_is_one_transaction(self):
        self.session()
        self.assertRegex(self.ctl("export-maps", "-f", "sqlite"), r"(?s)^BEGIN;\n.*\nCOMMIT;\n$")
