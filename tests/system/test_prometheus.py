"""The Prometheus format and `serve`, as a reader of the text and promtool see them."""

import collections
import contextlib
import http.client
import json
import math
import os
import re
import signal
import socket
import urllib.parse

import harness
import tracing

LABEL = re.compile(r'([a-zA-Z_]\w*)="((?:[^"\\\n]|\\[\\"n])*)"')
SAMPLE = re.compile(rf"(\w+)(?:\{{((?:{LABEL.pattern},?)+)\}})? "
                    r"(?P<value>-?[\d.]+(e[-+]\d+)?|NaN)")
OPENMETRICS = {"Accept": "application/openmetrics-text"}
# Those of a default histogram with no unit.
COMPACT_BOUNDS = ["0", *(str(2**power) for power in range(-8, 33)
                         if power % 2 == 0 or 2 <= power <= 20), "+Inf"]


def unquote(value):
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], value)


class Page:
    """Refuses what Prometheus would, and series that it would take for one."""

    def __init__(self, text):
        text.encode("utf-8")
        self.text = text
        self.types = {}
        self.samples = []
        seen = set()
        for line in text.split("\n")[:-1]:
            if line.startswith("# TYPE "):
                name, kind = line.split()[2:]
                assert name not in self.types, f"a second type: {line}"
                self.types[name] = kind
            elif not line.startswith("#"):
                found = SAMPLE.fullmatch(line)
                assert found, f"malformed: {line}"
                pairs = LABEL.findall(found[2] or "")
                labels = {name: unquote(value) for name, value in pairs}
                series = (found[1], frozenset(pair for pair in pairs if pair[1]))
                assert len(labels) == len(pairs) and series not in seen, f"duplicate: {line}"
                seen.add(series)
                self.samples.append((found[1], labels, json.loads(found["value"])))
        if text.endswith("# EOF\n"):
            self.check_openmetrics_names()

    def check_openmetrics_names(self):
        endings = {"counter": ["_total", "_created"], "gauge": [], "unknown": [],
                   "histogram": ["_bucket", "_count", "_sum", "_created"]}
        names = collections.Counter(name + ending for name, kind in self.types.items()
                                    for ending in ("", *endings[kind]))
        assert max(names.values()) == 1, f"families clash: {names.most_common(1)}"
        assert {sample[0] for sample in self.samples} <= set(names), "a sample has no family"

    def by(self, label, metric, **wanted):
        """Like sum by (label) (metric{wanted})."""
        sums = collections.Counter()
        for name, labels, value in self.samples:
            if name == metric and wanted.items() <= labels.items():
                sums[labels.get(label)] += value
        return dict(sums)

    def rule_types(self):
        return {name: kind for name, kind in self.types.items() if not name.startswith("tallyd_")}

    def rule_samples(self):
        return [sample for sample in self.samples if not sample[0].startswith("tallyd_")]

    def value(self, metric, **wanted):
        return self.by(None, metric, **wanted).get(None)


def request(address, path, method="GET", headers={}):
    connection = http.client.HTTPConnection(*address, timeout=harness.PATIENCE)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response, response.read()
    finally:
        connection.close()


def values(*samples, text=""):
    return [word for sample in samples for word in ("sample", 1, sample, 0, 0, text)]


def doubles(*samples):
    return [word for sample in samples for word in ("sample", 1, 0, 0, sample, "")]


class Metrics(harness.TallyTest):
    def export(self):
        return Page(self.ctl("export-maps", "--session=s", "--format=prometheus"))

    def serve(self, *arguments, timeout=600, **options):
        server = self.spawn("tallyctl", "serve", "--listen=127.0.0.1:0", *arguments,
                            *([f"--timeout={timeout}"] if timeout else []), **options)
        url = harness.read_line(server.stdout, "the URL")
        self.assertRegex(url, r"^http://127\.0\.0\.1:[1-9]\d*/metrics\n$")
        server.address = ("127.0.0.1", urllib.parse.urlsplit(url).port)
        return server

    def scrape(self, server):
        response, text = request(server.address, "/metrics")
        self.assertEqual(response.status, 200)
        self.assertIn("version=0.0.4", response.headers["Content-Type"])
        return Page(text.decode())

    def add_awkward_keys(self):
        for name in ("a.b", "a-b", "a_b", "A_B", "a_b_total", "x_count", "key"):
            self.count(name, "app:sample", "--by=text")
        for name in ("x", "x_count", "a_b_total"):
            self.count(name, "app:sample", "--histogram=s", "--buckets=5")
        self.count("x_count", "app:sample")
        self.emit("text", "t")


class KernelChannels(tracing.TracingTest, Metrics):
    def test_a_kernel_and_a_user_channel_of_one_name_keep_their_series_apart(self):
        self.start()
        self.ctl("add-map-channel", "--session=s", "--type=user", "c")
        self.count("k", "app:ping", "--by=$ctx.procname")
        self.trace("k", "--by=$ctx.procname")
        self.emit("ping", 2)
        self.app.do("seek", 3, 0, 0)
        self.assertEqual(self.export().by("channel_type", "tally_k_total"),
                         {None: 2, "kernel": 3})

    def test_a_histogram_has_its_triggers_bounds_however_the_rule_spells_the_event(self):
        self.start()
        histogram = ["--histogram=whence", "--buckets=10,20,30"]
        self.trace("{provider_name}", *histogram)
        self.trace("{event_name}", *histogram, kind="tracepoint", event="syscalls:sys_enter_lseek",
                   rule=["--exclude-name=sched:*"])
        self.app.do("seek", 3, 0, 0)
        page = self.export()
        for metric in ("tally_syscall_bucket", "tally_sys_enter_lseek_bucket"):
            self.assertEqual(page.by("le", metric), {"10": 3, "20": 3, "30": 3, "+Inf": 3})


class Keys(Metrics):
    def test_a_metric_is_a_family_and_its_fields_are_labels(self):
        self.count_pings()
        self.count("app:items", "app:item", "--by=colour")
        self.emit("item", 4, "ping", 3)
        page = self.export()
        place = {"session": "s", "channel": "c"}
        self.assertCountEqual(page.rule_samples(), [
            ("tally_pings_total", place, 3),
            *(("tally_app_items_total", place | {"colour": colour}, value)
              for colour, value in {"red": 2, "green": 1, "blue": 1}.items())])
        self.assertEqual(page.rule_types(),
                         {"tally_app_items_total": "counter", "tally_pings_total": "counter"})

    def test_names_end_in_the_base_unit_and_values_are_scaled_to_it(self):
        self.session()
        for name, unit in (("wait_us", "us"), ("busy", "ms"), ("bytes", "B"), ("heap_kib", "KiB"),
                           ("full", "%"), ("sent_total", "packets"), ("cpu_seconds", "ns")):
            self.count(name, "app:sample", "--amount=u", f"--unit={unit}")
        self.count("lag", "app:sample", "--histogram=u", "--unit=us", "--buckets=10,2500")
        self.emit("sample", 1, 0, 30, 0, "")
        page = self.export()
        self.assertEqual(page.by("le", "tally_lag_seconds_bucket"),
                         {"1e-05": 0, "0.0025": 1, "+Inf": 1})
        self.assertEqual({name: value for name, labels, value in page.rule_samples()
                          if "le" not in labels}, {
            "tally_wait_seconds_total": 30e-6, "tally_busy_seconds_total": 0.03,
            "tally_bytes_total": 30, "tally_heap_bytes_total": 30720,
            "tally_full_ratio_total": 0.3, "tally_sent_packets_total": 30,
            "tally_cpu_seconds_total": 30e-9, "tally_lag_seconds_sum": 30e-6,
            "tally_lag_seconds_count": 1})

    def test_any_bytes_stay_distinct_and_harmless(self):
        texts = ['"', "\\", "\n", "\\n", "\x1b[2J", "\udcff", "\\xff", "\udced\udca0\udc80",
                 "\x9b", "中文", "=1+1", '",le="1', "}", "k" * 400 + "a", "k" * 400 + "b"]
        self.session()
        self.count("k", "app:sample", "--by=text")
        self.emit(*(word for text in texts for word in ("text", text)))
        self.ctl("add-value", "--channel=c", '--key=k{text="\udcff\n')
        page = self.export()
        self.assertCountEqual(map(harness.unescaped, page.by("text", "tally_k_total")), texts)
        self.assertEqual(page.value("tally_k_text_____total"), 1)
        self.assertIn("中文", page.text)
        self.assertNotRegex(page.text, "[\x1b\x9b]")

    def test_names_that_look_alike_give_distinct_series(self):
        self.session()
        self.add_awkward_keys()
        page = self.export()
        self.assertEqual(page.by("key", "tally_a_b_total"),
                         dict.fromkeys([None, "a-b", "a_b", "A_B", "a_b_total"], 1))
        self.assertEqual(page.value("tally_x_count"), 1)
        self.assertEqual(page.by("key", "tally_x_count_total"), {None: 1, "x_count": 1})
        self.assertEqual(page.types["tally_x_count_samples"], "histogram")

    def test_no_key_renames_another(self):
        self.session()
        self.count("a b", "app:sample", "--by=text", rule=["--filter=s == 1"])
        self.count("x", "app:sample", "--by=u", "--histogram=s", rule=["--filter=s == 1"])
        self.emit("value", 1)
        before = self.export().rule_samples()
        self.add_awkward_keys()
        after = self.export().samples
        self.assertEqual(len(before), 1 + len(COMPACT_BOUNDS) + 2)
        self.assertEqual([sample for sample in before if sample not in after], [])

    def test_the_order_of_fields_and_empty_ones_keep_keys_apart(self):
        self.session()
        for fields in (["s"], ["s", "text"], ["text", "s"]):
            self.count("k", "app:sample", *(f"--by={field}" for field in fields))
        self.emit("value", 1)
        self.assertEqual(self.export().by("by", "tally_k_total"),
                         {None: 1, "s,text": 1, "text,s": 1})

    def test_fields_give_way_to_labels_that_have_a_meaning(self):
        self.session()
        fields = ("le", "session", "__name__", "field_le")
        self.count("k", "app:clash", *(f"--by={field}" for field in fields), "--histogram=le")
        self.execute("requests")
        self.assertEqual(self.export().value("tally_k_bucket", le="1", session="s", field_le="1",
                                             field_session="2", field___name__="3",
                                             field_field_le="4"), 1)

    def test_a_typed_key_gives_no_label_twice(self):
        self.session()
        for key in 'k{a="1",a="2"}', 'k{overflow="no"}', 'k{0="1"}':
            self.execute("tallyctl", "add-value", "--channel=c", f"--key={key}", status=None)
        self.assertEqual(self.export().value("tally_k_total", field_overflow="no"), 1)

    def test_a_metric_with_no_labels_is_at_zero_before_its_first_event(self):
        self.session()
        self.count("events", "app:sample")
        self.count("level", "app:sample", "--amount=s", "--gauge")
        self.count("h", "app:sample", "--histogram=s", "--buckets=5")
        self.count("least", "app:sample", "--min=s")
        self.count("labelled", "app:sample", "--by=text")
        self.assertCountEqual([(name, value) for name, _, value in self.export().rule_samples()], [
            (f"tally_{name}", 0)
            for name in ("events_total", "level", "h_bucket", "h_bucket", "h_sum", "h_count")])

    def test_statistics_are_gauges_and_doubles_keep_their_fractions(self):
        self.session()
        for option in "min", "max", "set", "amount":
            self.count(option, "app:sample", f"--{option}=d", "--unit=ms")
        self.emit(*doubles(2.5, 0.25, 1.5))
        page = self.export()
        self.assertEqual({name: (page.types[name], value)
                          for name, _, value in page.rule_samples()},
                         {"tally_min_seconds": ("gauge", 0.00025),
                          "tally_max_seconds": ("gauge", 0.0025),
                          "tally_set_seconds": ("gauge", 0.0015),
                          "tally_amount_seconds_total": ("counter", 0.00425)})

    def test_what_finds_no_room_is_in_the_overflow_series(self):
        self.session()
        self.count("k", "app:item", "--by=n", "--max-series=2")
        self.emit("item", 5)
        page = self.export()
        self.assertIn(("tally_k_total", {"session": "s", "channel": "c", "overflow": "true"}, 3),
                      page.samples)
        self.assertEqual((page.value("tally_k_total"), page.value("tallyd_channel_keys")), (5, 2))

    def test_what_has_left_is_a_family_of_its_own(self):
        self.session("--expire-after=100ms")
        self.count("k", "app:sample", "--by=text", "--amount=s", "--unit=ms")
        self.count("h", "app:sample", "--by=text", "--histogram=s")
        self.count("peak", "app:sample", "--by=text", "--max=s")
        self.emit(*values(5, 20, text="a"), *values(100, text="b"))
        self.eventually(lambda: self.export().by("key", "tallyd_expired_series_total"),
                        {"k": 2, "h": 2, "peak": 2})
        self.assertEqual({name: value for name, _, value in self.export().rule_samples()},
                         {"tally_k_seconds_expired_total": 0.125, "tally_h_expired_bucket": 3,
                          "tally_h_expired_count": 3, "tally_h_expired_sum": 125})

    def test_drops_are_counted_from_zero(self):
        self.session("--max-key-count=8")
        self.count("k", "app:item", "--by=n")
        self.assertEqual(self.export().value("tallyd_drops_total", reason="map-full"), 0)
        self.emit("item", 10)
        self.count("long", "app:sample", "--by=text")
        self.emit("text", "k" * 600 + "a", "text", "k" * 600 + "b", "text", "k" * 601)
        page = self.export()
        self.assertEqual(page.by("n", "tally_k_total"), dict.fromkeys("01234567", 1) | {None: 2})
        self.assertEqual(page.value("tallyd_drops_total", reason="map-full"), 2)
        self.assertEqual(page.value("tallyd_drops_total", reason="key-too-long"), 3)

    def test_totals_that_can_fall_are_gauges(self):
        self.session()
        self.channel("forgets", "--buffer-ownership=process", "--dead-process-policy=drop")
        self.channel("narrow", "--value-type=signed-int-32")
        self.count("k", "app:ping", "--amount=-2")
        self.count("k", "app:ping", channel="forgets")
        self.count("k", "app:ping", channel="narrow")
        self.count("h", "app:sample", "--histogram=s", "--buckets=5", channel="forgets")
        self.launch("ping", 1, "value", 3)
        page = self.export()
        self.assertEqual(page.by("channel", "tally_k"), {"c": -2, "forgets": 1, "narrow": 1})
        self.assertEqual(page.by("le", "tally_h_buckets"), {"5": 1, "+Inf": 1})
        self.assertEqual(page.rule_types(),
                         {"tally_k": "gauge", "tally_h_buckets": "untyped",
                          "tally_h_count_value": "gauge", "tally_h_sum_value": "gauge"})

    def test_a_family_has_the_kind_that_was_declared(self):
        self.session()
        self.count("up", "app:sample", "--by=text", "--amount=2")
        self.count("down", "app:sample", "--by=text", "--amount=-2")
        self.count("level_total", "app:sample", "--by=text", "--amount=s", "--gauge")
        self.emit("sample", 1, 3, 4, 0, "a")
        self.assertEqual(self.export().rule_types(), {
            "tally_up_total": "counter", "tally_down": "gauge", "tally_level_total_value": "gauge"})

    def test_a_negative_amount_does_not_retype_a_counter(self):
        self.count_pings()
        self.count("items", "app:item", "--by=colour")
        self.emit("ping", 2, "item", 1)
        before = self.export()
        for key in "pings", 'items{colour="red"}':
            self.assertIn("--gauge", self.refused("add-value", "--channel=c", f"--key={key}",
                                                  "--amount=-1"))
        self.assertEqual(self.export().rule_samples(), before.rule_samples())

    def test_a_metric_keeps_its_labels_when_an_older_one_of_its_family_first_counts(self):
        self.session()
        self.count("a.b", "app:item", "--by=colour")
        self.count("a-b", "app:ping")
        self.emit("ping", 1)
        [before] = self.export().rule_samples()
        self.emit("item", 1)
        self.assertIn(before, self.export().rule_samples())

    def test_a_plain_counter_keeps_its_labels_when_its_family_gains_a_metric(self):
        self.count_pings()
        self.emit("ping", 1)
        [before] = self.export().rule_samples()
        self.count("pings", "app:item", "--by=colour")
        self.emit("item", 1)
        self.assertIn(before, self.export().rule_samples())

    def test_a_counter_past_int64_max_is_still_a_counter_and_goes_on_up(self):
        self.session()
        self.count("k", "app:sample", "--amount=u")
        self.emit("sample", 2, 0, 2**63 - 1, 0, "")
        page = self.export()
        self.assertEqual(page.rule_types(), {"tally_k_total": "counter"})
        self.assertEqual(page.value("tally_k_total"), 2**64 - 2)

    def test_of_a_gauge_and_a_histogram_with_one_name_the_later_gives_way(self):
        self.session()
        gauge, histogram = ["--amount=s", "--gauge"], ["--histogram=s"]
        for name, options in ("x", gauge), ("x", histogram), ("y", histogram), ("y", gauge):
            self.count(name, "app:sample", *options)
            self.emit("value", 1)
        self.assertEqual(self.export().rule_types(), {
            "tally_x": "gauge", "tally_x_samples": "histogram",
            "tally_y": "histogram", "tally_y_value": "gauge"})

    def test_a_wrap_is_still_marked_after_its_process_has_died(self):
        self.session("--value-type=signed-int-32", "--buffer-ownership=process")
        self.count("k", "app:sample", "--amount=s")
        self.emit("cpu", min(os.sched_getaffinity(0)), *values(2**31 - 1, 2))
        self.wait_for_retirement()
        self.assertEqual(self.export().by("key", "tallyd_key_overflow"), {"k": 1})

    def test_run_gives_no_value_for_what_it_cannot_count(self):
        page = Page(self.execute("tallyctl", "run", "--format=prometheus", "--user=app:ping",
                                 "--user=none:*", "--pmu=cycles", "--", "workload", "ping",
                                 2).stderr)
        self.assertEqual(page.value("tally_app_ping_total"), 2)
        if not page.value("tallyd_key_quality", key="cycles", quality="not-counted"):
            self.skipTest("needs a machine that cannot count cycles")
        self.assertEqual(list(page.rule_types()), ["tally_app_ping_total"])


class Histograms(Metrics):
    def setUp(self):
        super().setUp()
        self.session()

    def test_buckets_are_cumulative_and_the_first_has_the_negative_samples(self):
        self.count("h", "app:sample", "--histogram=s")
        self.emit(*values(-5, 0, 1, 256, 257, 268))
        page = self.export()
        buckets = page.by("le", "tally_h_bucket")
        self.assertEqual(list(buckets), COMPACT_BOUNDS)
        self.assertEqual([buckets[le] for le in ("0", "0.25", "128", "256", "512", "+Inf")],
                         [2, 2, 3, 4, 6, 6])
        self.assertEqual((page.value("tally_h_count"), page.value("tally_h_sum")), (6, 777))

    def test_every_series_has_all_the_bounds_of_its_own_trigger(self):
        self.count("{event_name}", "app:sample", "--histogram=s", "--by=text", "--buckets=1,10,99")
        self.count("{event_name}", "disk:*", "--histogram=s", "--by=text", "--buckets=7")
        self.emit(*values(5, text="a"), *values(500, text="b"))
        page = self.export()
        self.assertEqual(page.by("le", "tally_app_sample_bucket", text="a"),
                         {"1": 0, "10": 1, "99": 1, "+Inf": 1})
        self.assertEqual(page.by("le", "tally_app_sample_bucket", text="b"),
                         {"1": 0, "10": 0, "99": 0, "+Inf": 1})

    def test_a_trigger_that_excludes_an_event_does_not_narrow_its_bounds(self):
        self.count("{event_name}", "app:*", "--histogram=s", "--buckets=1000",
                   rule=["--exclude-name=app:sample"])
        self.count("{event_name}", "app:sample", "--histogram=s", "--buckets=10,100")
        self.emit(*values(50))
        self.assertEqual(self.export().by("le", "tally_app_sample_bucket"),
                         {"10": 0, "100": 1, "+Inf": 1})

    def test_changed_bounds_start_afresh_and_the_old_samples_have_expired(self):
        self.count("h", "app:sample", "--histogram=s", "--buckets=10,100", name="old")
        self.emit(*values(5, 20, 70))
        self.ctl("remove-trigger", "old")
        self.count("h", "app:sample", "--histogram=s", "--buckets=10,50,200")
        self.emit(*values(30, 60, 150))
        page = self.export()
        self.assertEqual(page.by("le", "tally_h_bucket"), {"10": 0, "50": 1, "200": 3, "+Inf": 3})
        self.assertEqual((page.value("tally_h_expired_count"), page.value("tally_h_expired_sum")),
                         (3, 95))

    def test_a_snapshot_file_has_the_bounds_of_the_action(self):
        self.count("h", "app:sample", "--histogram=s", "--buckets=1,10,100,1000")
        self.emit(*values(50))
        self.ctl("snapshot", "file")
        page = Page(self.ctl("--from=file", "export-maps", "--format=prometheus"))
        self.assertEqual(page.by("le", "tally_h_bucket"),
                         {"1": 0, "10": 0, "100": 1, "1000": 1, "+Inf": 1})

    def test_bounds_below_one_are_exact_for_doubles(self):
        samples = [-0.5, 0, 2**-9, 2**-8, 0.06, 0.25, 0.2500001, 1, 1.5]
        self.count("h", "app:sample", "--histogram=d")
        self.count("listed", "app:sample", "--histogram=d", "--buckets=0.1,0.25,1")
        self.emit(*doubles(*samples))
        page = self.export()
        for name, bounds in ("h", COMPACT_BOUNDS), ("listed", ["0.1", "0.25", "1", "+Inf"]):
            self.assertEqual(page.by("le", f"tally_{name}_bucket"),
                             {le: sum(sample <= float(le) for sample in samples) for le in bounds})
            self.assertAlmostEqual(page.value(f"tally_{name}_sum"), sum(samples))

    def test_default_bounds_are_few_and_depend_on_the_unit_alone(self):
        for unit, base in (("ns", "seconds"), ("us", "seconds"), ("ms", "seconds"),
                           ("s", "seconds"), ("B", "bytes"), ("MB", "bytes"), ("%", "ratio")):
            self.count(f"h{len(self.export().rule_types())}", "app:sample", "--histogram=s",
                       "--by=text", f"--unit={unit}")
            self.emit(*values(1, text="low"), *values(2**40, text="high"))
            page = self.export()
            name = f"tally_h{len(page.rule_types()) - 1}_{base}_bucket"
            low, high = (list(page.by("le", name, text=text)) for text in ("low", "high"))
            self.assertEqual(low, high)
            self.assertIn(len(low), range(16, 33), unit)

    def test_bounds_that_are_one_double_are_one_bucket(self):
        self.count("h", "app:sample", "--histogram=s", f"--buckets={2**60},{2**60 + 1}")
        self.emit(*values(2**60, 2**60 + 1))
        self.assertEqual(self.export().by("le", "tally_h_bucket"), {str(2**60 + 1): 2, "+Inf": 2})

    def test_a_sum_that_has_wrapped_is_not_a_number(self):
        self.count("h", "app:sample", "--histogram=s")
        self.emit(*values(2**63 - 1, 2**63 - 1))
        page = self.export()
        self.assertEqual(page.value("tally_h_count"), 2)
        self.assertTrue(math.isnan(page.value("tally_h_sum")))

    def test_run_knows_the_bounds_it_was_given(self):
        page = Page(self.ctl("run", "--format=prometheus", "--output=-", "--histogram=s",
                             "--buckets=1,2,30", "--", "workload", "value", 99))
        self.assertEqual(page.by("le", "tally_app_sample_bucket"),
                         {"1": 0, "2": 0, "30": 0, "+Inf": 1})


class Serve(Metrics):
    def test_it_serves_every_session_or_those_named(self):
        self.session()
        self.ctl("create", "other")
        self.assertEqual(self.scrape(self.serve()).by("session", "tallyd_session_started"),
                         {"s": 1, "other": 0})
        page = self.scrape(self.serve("s", "s", "absent"))
        self.assertEqual(page.by("session", "tallyd_session_started"), {"s": 1})
        self.assertEqual(page.by("session", "tallyd_session_found"), {"s": 1, "absent": 0})

    @harness.needs_root
    def test_the_page_has_the_limits_and_the_health_of_both_daemons(self):
        self.ctl("create", "one-more")
        page = self.scrape(self.serve())
        self.assertEqual(page.value("tallyd_limit_used", limit="sessions", scope="admin"),
                         page.value("tallyd_sessions"))
        self.assertEqual(page.value("tallyd_limit", limit="sessions", scope="total"), 4096)
        self.assertEqual([page.value(f"tallyd_{name}") for name in
                          ("consumer_build_info", "journal_up", "sessiond_restarts_total")],
                         [1, 1, 0])
        self.assertGreater(page.value("tallyd_consumer_memory_bytes"), 0)

    def test_two_users_sessions_of_one_name_stay_apart(self):
        for user, bound in ((None, 5), (harness.ALICE, 7)):
            self.session(user=user)
            self.count("h", "app:sample", "--histogram=s", f"--buckets={bound}", user=user)
        self.emit("value", 1, user=harness.ALICE)
        page = self.scrape(self.serve())
        self.assertEqual(page.by("le", "tally_h_bucket"), {"5": 1, "7": 1, "+Inf": 2})
        self.assertEqual(page.by("le", "tally_h_bucket", owner_uid=str(harness.ALICE)),
                         {"7": 1, "+Inf": 1})

    def test_an_ordinary_user_changes_nothing_of_an_administrator_s(self):
        def page():
            return Page(request(server.address, "/metrics", headers=OPENMETRICS)[1].decode())

        kinds = {"counter": [], "gauge": ["--amount=s", "--gauge"], "histogram": ["--histogram=s"],
                 "listed": ["--histogram=s", "--buckets=5"]}
        # Hers is the older session, and has the same name.
        self.session(user=harness.ALICE)
        self.session()
        for kind, options in kinds.items():
            self.count(kind, "app:sample", *options, "--description=Mine")
        self.emit("value", 1)
        server = self.serve()
        before = page()
        for kind, options in kinds.items():
            self.channel(kind, user=harness.ALICE)
            for name in *kinds, "counter_total", "histogram_count", "histogram_bucket":
                self.count(name, "app:sample", *options, channel=kind, user=harness.ALICE)
        self.emit("value", 1, user=harness.ALICE)
        self.emit("value", 1)
        after = page()
        self.assertEqual([sample[:2] for sample in after.rule_samples()
                          if "owner_uid" not in sample[1]],
                         [sample[:2] for sample in before.rule_samples()])
        self.assertLessEqual({line for line in before.text.split("\n") if line.startswith("#")},
                             set(after.text.split("\n")))
        self.assertEqual(len({(labels["channel"], name) for name, labels, _ in after.rule_samples()
                              if "owner_uid" in labels and labels.get("le") == "+Inf"}), 14)

    def test_it_outlives_the_daemon_and_says_so(self):
        def state():
            page = self.scrape(server)
            return [page.value(f"tallyd_{name}")
                    for name in ("up", "sessiond_restarts_total", "sessions")]

        self.stop_daemon()
        server = self.serve()
        self.assertEqual(state(), [0, None, None])
        self.start_daemon()
        self.session()
        self.assertEqual(state(), [1, 1, 1])
        self.stop_daemon()
        self.start_daemon()
        self.assertEqual(state(), [1, 2, 1])

    def test_neither_a_stuck_daemon_nor_a_silent_client_holds_it(self):
        def up():
            """On a busy machine, this client and a sound daemon can be too slow for it too."""
            with contextlib.suppress(ConnectionError):
                return self.scrape(server).value("tallyd_up")

        server = self.serve(timeout=1)
        with socket.create_connection(server.address, harness.PATIENCE) as silent:
            with harness.stopped(self.daemon.pid):
                self.eventually(up, 0)
            self.assertEqual(silent.recv(1), b"")
        self.eventually(up, 1)

    def test_connections_past_the_limit_are_closed(self):
        server = self.serve()
        clients = [self.enterContext(socket.create_connection(server.address, harness.PATIENCE))
                   for _ in range(17)]
        self.assertEqual(clients[16].recv(1), b"")
        clients[15].sendall(b"HEAD /metrics HTTP/1.0\r\n\r\n")
        self.assertIn(b" 200 ", clients[15].recv(100))

    def test_only_serve_needs_the_http_library_and_says_so(self):
        (self.dir / "libmicrohttpd.so.12").touch()
        broken = {"LD_LIBRARY_PATH": str(self.dir)}
        self.ctl("list", env=broken)
        self.assertIn("serve needs libmicrohttpd",
                      self.refused("serve", "--listen=127.0.0.1:0", env=broken))

    def test_other_requests_are_refused(self):
        address = self.serve().address
        self.assertEqual(request(address, "/other")[0].status, 404)
        self.assertEqual(request(address, "/metrics", "POST")[0].status, 405)

    def test_sigterm_ends_it_cleanly(self):
        self.count_pings()
        self.add_awkward_keys()
        server = self.serve()
        self.scrape(server)
        with socket.create_connection(server.address):
            server.send_signal(signal.SIGTERM)
            self.assertEqual(server.wait(harness.PATIENCE), 0)

    def test_an_address_that_is_bad_or_taken_is_named(self):
        for address in ("127.0.0.1", "127.0.0.1:65536", "127.0.0.1:", "[127.0.0.1]:0"):
            result = self.execute("tallyctl", "serve", f"--listen={address}", status=2)
            self.assertIn(address, result.stderr)
        taken = f"127.0.0.1:{self.serve(timeout=None).address[1]}"
        self.assertIn(f"{taken}: Address already in use", self.refused("serve", "-l", taken))

    @harness.needs("promtool")
    def test_promtool_finds_no_fault(self):
        self.count_pings()
        self.channel("narrow", "--value-type=signed-int-32")
        self.count("x", "app:sample", "--histogram=s", channel="narrow")
        self.count("x_count", "app:sample", "--by=text", "--amount=s")
        self.count("requests", "app:sample", "--by=text")
        self.count("latency", "app:sample", "--by=text", "--histogram=s")
        self.emit("text", '\udcff"\n\\')
        self.execute("promtool", "check", "metrics", input=self.scrape(self.serve("s")).text)

    @harness.needs("promtool")
    def test_promtool_parses_awkward_names_and_only_takes_b_for_a_unit(self):
        self.session()
        self.add_awkward_keys()
        result = self.execute("promtool", "check", "metrics", input=self.export().text, status=3)
        self.assertEqual(result.stderr.strip().split("\n"),
                         [f"{name} metric names should not contain abbreviated units"
                          for name in ("tally_a_b_total", "tally_a_b_total_samples")])
