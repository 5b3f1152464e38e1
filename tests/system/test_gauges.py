"""A gauge is right or says that it is not, a counter never falls, and levels hold end to end."""

import json
import re
import subprocess

import harness
import release
import restarts
import tracing
import wire

BEGIN = ("ping", 1)
END = ("item", 1)


class Gauges(restarts.RestartTest):
    def keys(self):
        [channel] = json.loads(self.ctl("export-maps", "--format=json"))["channels"]
        return {key["key"]: key for key in channel["keys"]}

    def state(self, name="g"):
        key = self.keys()[name]
        return key["value"], key["quality"]

    def kind(self, name="g"):
        [channel] = json.loads(self.ctl("export-maps", "--format=json"))["channels"]
        [kind] = [metric["kind"] for metric in channel["metrics"] if metric["name"] == name]
        return kind

    def add_gauge(self):
        self.count("g", "app:ping", name="up")
        self.count("g", "app:item", "--amount=-1", name="down")

    def restart_gently(self):
        self.stop_daemon()
        self.start_daemon()

    def survives_restarts(self, probe, expected):
        self.assertEqual(probe(), expected)
        for restart in self.restart, self.kill_consumer:
            restart()
            self.assertEqual(probe(), expected)


class Deaths(Gauges):
    ownership = []
    group_type = "user-per-user"

    def setUp(self):
        super().setUp()
        self.session(*self.ownership)
        self.add_gauge()

    def wait_for_the_dead(self):
        """Until no segment is left but a UID's."""
        self.eventually(lambda: sum("tally-segment" in target for target in
                                    harness.held_open(self.daemon.pid).values()),
                        0 if self.ownership else 1)

    def test_work_dies_with_its_worker_and_counters_stay(self):
        self.count("begun", "app:ping")
        workers = [self.launch("ping", count, *END) for count in (3, 11)]
        self.assertEqual(self.totals(), {"g": 12, "begun": 14})
        workers[1].kill()
        self.eventually(self.totals, {"g": 2, "begun": 14})
        workers[0].do("item", 2)
        self.assertEqual(self.state(), (0, "exact"))

    def test_an_exec_ends_the_work(self):
        worker = self.launch("ping", 5)
        worker.do("exec")
        worker.do(*BEGIN)
        self.eventually(self.state, (1, "exact"))

    def test_an_orderly_exit_and_a_debt_stay(self):
        self.emit("ping", 7)
        self.launch("item", 2).kill()
        self.wait_for_the_dead()
        self.survives_restarts(self.state, (5, "exact"))

    def test_work_that_outlives_its_killed_worker_marks_the_gauge(self):
        first, second = self.launch("ping", 2), self.launch("ping", 1, "item", 1)
        first.kill()
        self.eventually(self.state, (0, "exact"))
        self.restart()
        second.do("item", 2)
        self.survives_restarts(self.state, (-2, "partial"))
        self.state()
        second.do("ping", 5)
        self.survives_restarts(self.state, (3, "partial"))
        self.ctl("add-value", "--channel=c", "--key=g", "--amount=2")
        self.ctl("clear")
        self.survives_restarts(self.state, (5, "exact"))

    def test_each_series_has_its_own_balance(self):
        self.count("by", "app:sample", "--amount=s", "--gauge", "--by=u")
        self.count("real", "app:sample", "--amount=d", "--gauge")
        worker = self.launch("sample", 1, 4, 1, 0.25, "", "sample", 1, -3, 2, 0.125, "")
        self.assertEqual(self.totals(), {"g": 0, 'by{u="1"}': 4, 'by{u="2"}': -3, "real": 0})
        self.assertIn("0.375", self.ctl("show-maps"))
        worker.kill()
        self.eventually(self.totals, {"g": 0, 'by{u="1"}': 0, 'by{u="2"}': -3, "real": 0})
        self.assertNotIn("0.375", self.ctl("show-maps"))

    def test_a_program_that_only_raises_hands_its_work_on(self):
        self.count("queued", "app:sample")
        self.count("queued", "other:taken", "--amount=-1")
        self.launch("value", 0, "value", 0).kill()
        self.wait_for_the_dead()
        self.assertEqual((self.state("queued"), self.kind("queued")), ((2, "exact"), "gauge"))

    def test_it_is_shown_in_its_owners_group(self):
        self.launch("ping", 3)
        peer = wire.Peer(self)
        [channel] = peer.must(read={"session": "s"})["snapshot"]["channels"]
        own, _shared = channel["groups"]
        self.assertEqual(self.by_group()[self.group_type, "g"], 3)
        alone = peer.must(read={"session": "s", "channel_id": channel["channel_id"],
                                "group_id": own["id"]})
        self.assertEqual(alone["snapshot"]["channels"][0]["groups"], [own])

    def test_a_balance_outlives_clears_and_restarts_but_not_its_worker(self):
        kept, killed = self.launch("ping", 2), self.launch("ping", 30)
        self.ctl("clear")
        self.survives_restarts(self.state, (32, "exact"))
        self.assertRegex(self.ctl("show-maps", "--reset"), r"\ng +32\b")
        self.assertRegex(self.ctl("export-maps", "--format=prometheus"), r"\ntally_g\S* 32\n")
        with self.daemon_killed():
            killed.kill()
        self.eventually(self.state, (2, "exact"))
        kept.do("item", 2)
        self.assertEqual(self.state(), (0, "exact"))

    def test_a_frozen_process_counts_in_its_ordinary_group(self):
        worker = self.launch("ping", 2, "freeze", "item", 2, *BEGIN)
        self.restart()
        worker.kill()
        self.wait_for_the_dead()
        self.assertEqual(self.state(), (1, "exact"))


class DeathsPerProcess(Deaths):
    ownership = [restarts.PER_PID]
    group_type = "user-per-process"


class Limits(Gauges):
    def test_the_policy_for_the_dead_holds_after_an_orderly_exit(self):
        self.session(restarts.PER_PID, "--dead-process-policy=drop")
        self.add_gauge()
        self.emit("ping", 2)
        self.wait_for_retirement()
        self.assertEqual(self.state(), (0, "exact"))

    def test_a_balance_is_dropped_from_a_segment_that_ran_out_of_room(self):
        self.session("--max-key-count=8")
        self.count("g", "app:sample", "--amount=s", "--gauge", "--by=u")
        self.count("noise", "app:item", "--amount=n", "--gauge", "--by=n")
        worker = self.launch()
        for times in range(1, 4):
            worker.do("value", 5, "item", 5000)
            self.assertEqual(self.totals()['g{u="0"}'], 5 * times)
        self.restart()
        worker.kill()
        self.eventually(lambda: self.totals().get('g{u="0"}', 0), 0)

    def test_without_groups_to_spare_it_counts_in_the_ordinary_one(self):
        self.stop_daemon()
        self.start_daemon("--limit=user.groups=2", "--limit=admin.groups=2")
        self.session()
        self.add_gauge()
        workers = [self.launch("ping", 2, *END) for _ in range(4)]
        self.assertEqual((self.state(), self.drops()), ((4, "exact"), {}))
        workers[0].kill()
        self.eventually(self.state, (4, "partial"))


class Room(Gauges):
    """app:sample adds its s to the series of its text."""

    BUSY = 'g{text="busy"}'

    def begin(self, *channel_options):
        self.session(*channel_options)
        self.count("g", "app:sample", "--amount=s", "--gauge", "--by=text")
        self.count("noise", "app:item", "--by=n")
        self.worker = self.launch()
        self.add(3, "busy")

    def add(self, amount, text):
        self.worker.do("sample", 1, amount, 0, 0, text)

    def check_that_the_work_ends_at_zero(self):
        self.assertEqual(self.state(self.BUSY), (3, "exact"))
        self.add(-3, "busy")
        self.assertEqual(self.state(self.BUSY), (0, "exact"))

    def test_a_series_with_work_in_flight_is_not_stale(self):
        self.begin("--max-key-count=8", "--min-idle=0")
        self.keys()
        for count in range(20, 24):
            self.worker.do("item", count)
            self.keys()
        self.check_that_the_work_ends_at_zero()

    def test_nor_does_it_expire(self):
        self.begin("--expire-after=100ms")
        self.add(0, "idle")
        self.eventually(lambda: list(self.keys()), [self.BUSY])
        self.assertEqual(self.state(self.BUSY), (3, "exact"))
        self.add(-3, "busy")
        self.eventually(self.keys, {})

    def test_nor_is_it_forgotten_by_a_clear_of_the_keys(self):
        self.begin()
        self.add(0, "idle")
        self.ctl("clear", "--keys")
        self.assertEqual(list(self.keys()), [self.BUSY])
        self.check_that_the_work_ends_at_zero()

    def test_a_neighbour_takes_those_at_zero_first(self):
        self.begin("--max-key-count=8")
        self.keys()
        for text in "abcdefg":
            self.add(0, text)
        self.keys()
        self.worker.do("item", 2)
        self.assertIn('noise{n="1"}', self.keys())
        self.check_that_the_work_ends_at_zero()

    def test_if_a_balance_has_to_leave_the_gauge_is_partial_and_still_adds_up(self):
        self.begin("--max-key-count=4")
        self.keys()
        for text in "abc":
            self.add(1, text)
        self.keys()
        self.worker.do("item", 1)
        self.ctl("clear")
        self.survives_restarts(lambda: self.state('g{text="a"}'), (1, "partial"))
        [channel] = json.loads(self.ctl("export-maps", "--format=json"))["channels"]
        self.assertEqual([(each["name"], each["value"]) for each in channel["expired"]], [("g", 3)])

    def test_it_is_partial_while_its_overflow_series_has_a_balance(self):
        self.begin("--max-key-count=1")
        self.keys()
        self.add(2, "other")
        self.assertEqual(self.state(self.BUSY), (3, "partial"))
        self.add(-2, "other")
        self.assertEqual(self.state(self.BUSY), (3, "exact"))


class OneName(Gauges):
    def test_two_metrics_of_one_name_have_an_overflow_key_each(self):
        self.session()
        for labels in ["--by=n"], ["--by=colour", "--by=n"]:
            self.count("k", "app:item", *labels, f"--max-series={len(labels)}")
        self.emit("item", 5)
        found = {key: value for key, value in self.totals().items() if "overflow" in key}
        self.assertIn(found, ({'k{overflow="true"}': 4, 'k{colour="",n="",overflow="true"}': 3},
                              {'k{overflow="true"}': 3, 'k{n="",overflow="true"}': 4}))
        self.survives_restarts(lambda: {key: self.totals()[key] for key in found}, found)


class StartingAtZero(Gauges):
    def test_adding_nothing_starts_the_series_of_a_histogram(self):
        self.session()
        self.count("h", "app:sample", "--histogram=s", "--by=text")
        self.ctl("add-value", "--channel=c", '--key=h{text="a"}', "--amount=0")
        self.survives_restarts(self.totals, {'h{text="a"}[count]': 0, 'h{text="a"}[sum]': 0})
        self.emit("sample", 1, 4, 0, 0, "a")
        self.assertEqual(self.totals(), {'h{text="a"}[count]': 1, 'h{text="a"}[sum]': 4,
                                         'h{text="a"}[3..4]': 1})


class Units(Gauges):
    def test_another_unit_starts_afresh_and_converts_the_expired_total(self):
        self.session()
        for name, unit, amount in ("old", "ms", 500), ("new", "microseconds", 7):
            self.count("busy", "app:sample", "--amount=s", f"--unit={unit}",
                       *self.increment("each", "--histogram=s", f"--unit={unit}"), name=name)
            self.keys()
            self.emit("value", amount)
            self.ctl("remove-trigger", name)
        [channel] = json.loads(self.ctl("export-maps", "--format=json"))["channels"]
        self.assertEqual({each["name"]: each["value"] for each in channel["expired"]},
                         {"busy": 500000, "each": 500000})
        self.assertEqual([self.state(key)[0] for key in ("busy", "each[sum]")], [7, 7])

    def load(self, run, **units):
        rule = {"type": "user", "name": "app:ping"}
        action = {"session": "s", "channel": "c", "key": "k"}
        return run("load", "-", input=json.dumps({"version": 1, "triggers": [
            {"name": name, "condition": {"event-rule-matches": rule},
             "action": {"incr-map-value": {**action, "unit": unit}}}
            for name, unit in units.items()]}, indent=1))

    def test_a_second_unit_for_one_metric_is_refused(self):
        self.session()
        rule = "add-trigger", "--condition=event-rule-matches", "--type=user", "--name=app:item"
        self.count("k", "app:ping", "--unit=ms", name="a")
        for unit in "us", "bytes", "pings":
            self.assertIn(f"trigger 'a' counts the metric 'k' in 'ms', so an action cannot add "
                          f"'{unit}'", self.refused(*rule, *self.increment("k", f"--unit={unit}")))
        self.assertIn("in 's'", self.refused(*rule, *self.increment("own", "--unit=s"),
                                             *self.increment("own", "--unit=B")))
        self.assertIn("trigger 'a'", self.load(self.refused, b="us"))
        self.assertIn("trigger 'a' counts the metric 'k' in 's'",
                      self.load(self.refused, a="s", b="us"))
        self.count("k", "app:item", "--unit=bytes", "--by=n")
        self.count("k", "app:item")
        self.load(self.ctl, b="milliseconds")
        self.load(self.ctl, a="us", b="us")

    def test_behind_a_placeholder_its_events_are_drops(self):
        self.session()
        for event, unit in ("ping", "ms"), ("item", "us"):
            self.count("{provider_name}", f"app:{event}", f"--unit={unit}",
                       *self.increment("by_{provider_name}", f"--unit={unit}",
                                       "--by=$ctx.procname"))
        self.launch("ping", 2, "item", 5)
        self.assertEqual((list(self.totals().values()), self.drops()),
                         ([2, 2], {"wrong-field-type": 10}))
        self.assertIn("counts the metric 'app' in 'ms'", self.execute(
            "tallyctl", "explain", status=None, stderr=subprocess.STDOUT).stdout)

    def test_the_unit_of_a_younger_action_can_change_too(self):
        self.session()
        self.count("k", "app:item")
        for unit, count in ("ms", 3), ("us", 5):
            self.load(self.ctl, a=unit)
            self.keys()
            self.emit("ping", count)
        self.assertEqual(self.totals(), {"k": 5})


class MidFlight(Gauges):
    def test_a_rule_is_late_for_processes_that_have_exited(self):
        self.session()
        rules = {"counter": (["app:ping"], ["app:item", "--amount=-1"]),
                 "gauge": (["app:ping", "--gauge"], ["app:item", "--amount=-1"]),
                 "debt": (["app:item", "--amount=-1"], ["app:ping"])}
        for key, (first, _) in rules.items():
            self.count(key, *first)
        self.emit(*BEGIN, *END)
        self.restart()
        for key, (_, second) in rules.items():
            self.count(key, *second)
        self.survives_restarts(lambda: [self.state(key) for key in rules],
                               [(1, "partial"), (1, "partial"), (-1, "partial")])
        self.ctl("clear")
        self.emit("ping", 2, *END)
        self.assertEqual([self.state(key) for key in rules], [(1, "exact")] * 3)

    def test_so_is_one_that_comes_back_if_any_process_ran_without_it(self):
        self.session()
        self.count("g", "app:ping", "--gauge")
        self.count("g", "app:item", "--amount=-1", name="down")
        self.emit("ping", 2, *END)
        for runs, expected in (False, (1, "exact")), (True, (2, "partial")):
            self.ctl("remove-trigger", "down")
            if runs:
                self.emit(*BEGIN, *END)
            self.restart()
            self.count("g", "app:item", "--amount=-1", name="down", rule=["--filter=n >= 0"])
            self.assertEqual(self.state(), expected)

    def test_a_counter_that_was_cleared_becomes_an_exact_gauge(self):
        self.session()
        self.count("g", "app:ping")
        self.emit(*BEGIN)
        self.eventually(
            lambda: json.loads(self.ctl("status", "--format=json"))["health"]["processes"], 0)
        self.ctl("clear")
        self.count("g", "app:item", "--amount=-1")
        self.assertEqual(self.state(), (0, "exact"))

    def test_a_gauge_that_was_a_counter_for_a_while_has_lost_its_work_in_flight(self):
        self.session()
        self.add_gauge()
        worker = self.launch(*BEGIN)
        self.ctl("remove-trigger", "down")
        self.assertEqual(self.kind(), "counter")
        self.count("g", "app:item", "--amount=-1")
        worker.do(*END)
        self.ctl("clear")
        self.assertEqual(self.state(), (-1, "partial"))

    def test_a_late_rule_is_partial_until_its_process_is_gone_and_it_is_cleared(self):
        self.session()
        late = self.launch("ping", 2)
        self.add_gauge()
        self.survives_restarts(self.state, (0, "partial"))
        late.do("item", 2)
        punctual = self.launch("ping", 5)
        self.ctl("clear")
        self.survives_restarts(self.state, (3, "partial"))
        self.assertIn("then clear", self.keys()["g"]["note"])
        table = self.execute("tallyctl", "show-maps", stderr=subprocess.STDOUT).stdout
        self.assertIn("then clear", table)
        late.finish()
        self.survives_restarts(self.state, (3, "partial"))
        self.ctl("clear")
        self.survives_restarts(self.state, (5, "exact"))
        punctual.do("item", 5)
        self.assertEqual(self.state(), (0, "exact"))

    def test_a_late_process_that_never_counted_leaves_no_mark(self):
        self.session()
        late = self.launch(*BEGIN)
        self.add_gauge()
        self.assertEqual(self.state(), (0, "partial"))
        late.kill()
        self.eventually(self.state, (0, "exact"))

    def test_the_second_half_of_a_gauge_can_be_late(self):
        self.session()
        self.count("g", "app:ping")
        self.launch(*BEGIN, *END)
        self.count("g", "app:item", "--amount=-1")
        self.assertEqual(self.state(), (1, "partial"))

    def test_events_while_the_session_is_stopped_mark_it(self):
        self.session()
        self.add_gauge()
        worker = self.launch(*BEGIN)
        self.ctl("stop")
        worker.do(*END)
        worker.finish()
        self.ctl("start")
        self.assertEqual(self.state(), (1, "partial"))

    def test_events_without_a_daemon_mark_it(self):
        self.session()
        self.add_gauge()
        self.stop_daemon()
        worker = self.launch(*BEGIN)
        self.start_daemon()
        worker.do("attach", *END)
        self.assertEqual(self.state(), (-1, "partial"))

    def test_a_rule_that_comes_after_a_gentle_restart_is_late_too(self):
        self.session()
        worker = self.launch(*BEGIN)
        self.restart_gently()
        self.add_gauge()
        worker.do(*END)
        self.assertEqual(self.state(), (-1, "partial"))

    def test_values_that_are_lost_with_both_daemons_mark_it(self):
        self.session()
        self.add_gauge()
        worker = self.launch(*BEGIN)
        self.kill_both()
        self.start_daemon()
        self.assertEqual(self.state(), (0, "partial"))
        worker.do(*END)
        self.ctl("clear")
        self.assertEqual(self.state(), (-1, "partial"))

    def test_changes_that_miss_no_event_do_not_mark_it(self):
        self.session()
        worker = self.launch()
        self.add_gauge()

        def edit():
            self.count("g", "app:item", "--amount=-1", rule=["--filter=n >= 0"])
            self.ctl("remove-trigger", "down")

        def pause():
            self.ctl("stop")
            self.ctl("start")

        changes = [edit, pause, lambda: self.count("other", "app:sample"), self.restart,
                   self.kill_consumer, self.restart_gently]
        for done, change in enumerate(changes):
            worker.do("ping", 2, *END)
            change()
            self.assertEqual(self.state(), (done + 1, "exact"))
        worker.do("item", len(changes))
        self.assertEqual(self.state(), (0, "exact"))


class Counters(Gauges):
    def setUp(self):
        super().setUp()
        self.session()

    def refused_value(self, key, amount):
        return self.refused("add-value", "--session=s", "--channel=c", f"--key={key}",
                            f"--amount={amount}")

    def test_add_value_lowers_no_declared_counter_and_moves_no_level(self):
        self.count("k", "app:ping")
        self.count("by", "app:item", "--by=n")
        self.count("most", "app:sample", "--max=s")
        self.add_value("k", 3)
        for key in "k", 'by{n="1"}':
            self.assertIn("--gauge", self.refused_value(key, -1))
        self.assertIn("a maximum", self.refused_value("most", 1))
        self.assertEqual((self.totals()["k"], self.kind("k")), (3, "counter"))

    def test_add_value_lowers_a_gauge_and_a_key_of_its_own(self):
        self.add_gauge()
        self.add_value("g", -2)
        self.add_value("own", -3)
        self.assertEqual(self.totals(), {"g": -2, "own": -3})
        self.ctl("clear")
        self.assertEqual(self.totals(), {"g": -2, "own": 0})

    @release.needs_release
    def test_the_last_releases_library_turns_no_counter_into_a_gauge(self):
        self.count("k", "app:sample", "--amount=s")
        self.add_gauge()
        self.launch("value", -5, "ping", 2, *END,
                    program=release.build(self.dir / "old", "workload.c", "steps-*.c"))
        self.survives_restarts(
            lambda: (self.state("k"), self.kind("k"), self.keys()["k"]["can_fall"], self.state()),
            ((-5, "exact"), "counter", False, (1, "exact")))

    def test_a_corrected_rule_gives_a_counter_that_starts_afresh(self):
        for key, labels in ("g", []), ("by", ["--by=u"]):
            self.count(key, "app:sample", "--amount=s", "--gauge", *labels, name=key)
        worker = self.launch("value", -5)
        self.assertEqual(self.totals(), {"g": -5, 'by{u="0"}': -5})
        for key, labels in ("g", []), ("by", ["--by=u"]):
            self.ctl("remove-trigger", key)
            self.assertEqual(self.kind(key), "gauge")
            self.count(key, "app:sample", "--amount=s", *labels)
        self.assertEqual(self.totals(), {"g": 0})
        worker.do("value", 2, "value", -1)
        worker.kill()
        self.survives_restarts(
            lambda: (self.state(), self.state('by{u="0"}'), self.kind(), self.kind("by")),
            ((2, "exact"), (2, "exact"), "counter", "counter"))

    def test_a_gauge_stays_one_while_an_action_that_is_not_planned_makes_it_so(self):
        self.count("app", "app:ping")
        self.count("{provider_name}", "app:item", "--amount=-1")
        self.emit("ping", 3, *END)
        self.count("other", "app:sample")
        self.survives_restarts(lambda: (self.totals()["app"], self.kind("app")), (2, "gauge"))


class LevelScenes:
    """self.send() emits some values, of which the channel keeps three levels."""

    def levels(self):
        totals = self.totals()
        return totals["least"], totals["most"], totals["last"]

    def add_levels(self, add, field):
        for key, option in ("least", "min"), ("most", "max"), ("last", "set"):
            add(key, f"--{option}={field}")

    def test_levels_merge_and_survive_restarts(self):
        self.send(5, 9, 3)
        self.send(7, 4)
        self.survives_restarts(self.levels, (3, 9, 4))
        self.send(2, 8)
        self.assertEqual(self.levels(), (2, 9, 8))

    def test_a_clear_and_a_reset_leave_only_the_last_value(self):
        for clear in ["clear"], ["show-maps", "--reset"]:
            self.send(1, 90, 40)
            self.ctl(*clear)
            self.survives_restarts(self.levels, (0, 0, 40))
            self.send(30, 20)
            self.assertEqual(self.levels(), (20, 30, 20))


class UserLevels(LevelScenes, Gauges):
    ownership = []

    def setUp(self):
        super().setUp()
        self.session(*self.ownership)
        self.add_levels(lambda key, option: self.count(key, "app:sample", option), "s")

    def send(self, *values):
        self.launch(*(word for value in values for word in ("value", value)))


class LevelsPerProcess(UserLevels):
    ownership = [restarts.PER_PID]

    def test_each_owner_has_its_own(self):
        self.send(11, 12)
        self.send(21, 22)
        table = self.ctl("show-maps", "--per=owner")
        self.assertEqual(sorted(re.findall(r"\nmost +(\d+)", table)), ["12", "22"])

    def test_a_threshold_is_on_the_maximum_and_not_on_a_sum(self):
        self.ctl("add-trigger", "--condition=map-value-ge", "--session=s", "--channel=c",
                 "--key=most", "--threshold=10", *self.increment("fired"))
        self.send(6)
        self.send(7)
        self.totals()
        self.assertFalse(self.totals().get("fired"))
        self.send(10)
        self.eventually(lambda: self.totals().get("fired"), 1)


class LevelsOfTheDead(UserLevels):
    ownership = [restarts.PER_PID]

    def send(self, *values):
        self.emit(*(word for value in values for word in ("value", value)))
        self.wait_for_retirement()


class KernelLevels(LevelScenes, Gauges, tracing.TracingTest):
    def setUp(self):
        super().setUp()
        self.start()
        self.add_levels(self.trace, "offset")

    def send(self, *values):
        self.app.do(*(word for value in values for word in ("seek", 1, value, 0)))


class KernelGauges(Gauges, tracing.TracingTest):
    def add_kernel_gauge(self, *scope):
        self.start()
        self.trace("g", "--amount=offset", "--gauge", name="t",
                   scope=[f"--pid={self.app.pid}", *scope])

    def test_a_rule_that_waits_for_an_exec_is_exact_until_it_is_paused(self):
        self.add_kernel_gauge("--from-exec")
        self.app.do("exec")
        self.app.do("seek", 1, 5, 0)
        self.ctl("clear")
        self.app.do("seek", 1, -2, 0)
        self.survives_restarts(self.state, (3, "exact"))
        self.ctl("stop")
        self.assertEqual(self.state(), (3, "exact"))
        self.restart()
        self.ctl("start")
        self.assertEqual(self.state(), (3, "partial"))

    def test_any_other_is_partial_until_it_is_removed_and_cleared(self):
        self.add_kernel_gauge()
        self.app.do("seek", 1, -2, 0)
        self.ctl("clear")
        self.survives_restarts(self.state, (-2, "partial"))
        self.assertIn("--from-exec", self.keys()["g"]["note"])
        self.ctl("remove-trigger", "t")
        self.assertEqual(self.state(), (-2, "partial"))
        self.ctl("clear")
        self.assertEqual(self.state(), (0, "exact"))
