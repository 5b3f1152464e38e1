"""Triggers on something other than an event, their actions, and add-value."""

import subprocess

import harness


class Conditions(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.count_pings()

    def when(self, condition, *words, name="t"):
        self.ctl("add-trigger", f"--name={name}", f"--condition={condition}", *words)

    def when_pings_reach(self, threshold, *words):
        self.when("map-value-ge", "--session=s", "--channel=c", "--key=pings",
                  f"--threshold={threshold}", *words)

    def cycle(self, session, times=1):
        for _ in range(times):
            self.ctl("start", session)
            self.ctl("stop", session)

    def listen(self, *triggers):
        """A function that gives the next notification, without its time."""
        listener = self.spawn("tallyctl", "listen", *triggers, stderr=subprocess.STDOUT)
        self.assertIn("listening", harness.read_line(listener.stdout))
        return lambda: dict(word.split("=") for word in harness.read_line(listener.stdout).split()
                            if "=" in word)


class Sessions(Conditions):
    def setUp(self):
        super().setUp()
        self.ctl("create", "other")

    def test_starts_and_stops_are_counted_in_the_shared_group(self):
        self.when("session-started", "--session=other", *self.increment("starts"), name="a")
        self.when("session-stopped", *self.increment("stops", "--amount=10"), name="b")
        self.cycle("other", 2)
        self.ctl("create", "third")
        self.cycle("third")
        self.assertEqual(self.by_group(), {("shared", "starts"): 2, ("shared", "stops"): 30})

    def test_starting_a_started_session_fires_nothing(self):
        self.when("session-started", "--session=other", *self.increment("starts"))
        self.ctl("start", "other")
        self.ctl("start", "other")
        self.assertEqual(self.totals(), {"starts": 1})

    def test_each_action_has_its_own_rate_policy(self):
        self.when("session-started", "--session=other", *self.increment("always"),
                  *self.increment("third", "--rate-policy=every:3"),
                  *self.increment("once", "--rate-policy=once-after:2"))
        self.cycle("other")
        self.assertEqual({key for key, value in self.totals().items() if value}, {"always"})
        self.cycle("other", 6)
        self.assertEqual(self.totals(), {"always": 7, "third": 2, "once": 1})

    def test_one_session_can_start_and_stop_another(self):
        self.when("session-started", "--session=other", "--action=stop-session", "s", name="a")
        self.when("session-stopped", "--session=other", "--action=start-session", "s", name="b")
        app = self.launch("ping", 1)
        self.ctl("start", "other")
        app.do("ping", 20)
        self.ctl("stop", "other")
        app.do("ping", 300)
        self.assertEqual(self.totals(), {"pings": 301})

    def test_triggers_that_set_each_other_off_do_not_hang_the_daemon(self):
        self.when("session-started", "--session=other", "--action=stop-session", "other", name="a")
        self.when("session-stopped", "--session=other", "--action=start-session", "other", name="b")
        self.ctl("start", "other")
        self.emit("ping", 3)
        self.assertEqual(self.totals(), {"pings": 3})

    def test_a_listener_is_warned_of_a_trigger_that_cannot_notify(self):
        listener = self.spawn("tallyctl", "listen", "first", stderr=subprocess.STDOUT)
        self.assertIn("no trigger named 'first' has a notify", harness.read_line(listener.stdout))

    def test_a_listener_hears_only_the_triggers_that_it_names(self):
        self.when("session-started", "--action=notify", name="a")
        self.when("session-stopped", "--action=notify", name="b")
        everything, stops = self.listen(), self.listen("b")
        self.cycle("other")
        stop = {"trigger": "b", "condition": "session-stopped", "session": "other"}
        self.assertEqual([everything()["trigger"], everything(), stops()], ["a", stop, stop])


class Exits(Conditions):
    def test_exits_are_counted_by_name_however_they_come(self):
        self.when("process-exited", *self.increment("all"), name="a")
        self.when("process-exited", "--process-name=job-*", *self.increment("jobs"), name="b")
        self.emit("name", "job-1", "ping", 1, "children", 2, "both", "ping", 1, "die")
        self.emit("ping", 1)
        self.eventually(self.totals, {"pings": 4, "all": 4, "jobs": 3})

    def test_the_notification_names_the_process(self):
        self.when("process-exited", "--action=notify")
        heard = self.listen()
        app = self.launch("attach")
        app.kill()
        self.assertEqual(heard(), {"trigger": "t", "condition": "process-exited",
                                   "pid": str(app.pid), "process": "workload"})


class Thresholds(Conditions):
    def test_a_crossing_is_noticed_while_nobody_reads(self):
        self.when_pings_reach(100, "--action=notify")
        heard = self.listen()
        app = self.launch("ping", 99)
        app.do("ping", 1)
        self.assertEqual(heard(), {"trigger": "t", "condition": "map-value-ge", "session": "s",
                                   "channel": "c", "key": "pings", "value": "100"})

    def test_it_fires_once_for_each_crossing(self):
        def alerts_after(pings):
            app.do("ping", pings)
            self.totals()  # This read is a check, and the next shows what came of it.
            return self.totals().get("alerts", 0)

        self.when_pings_reach(10, *self.increment("alerts"))
        app = self.launch()
        self.assertEqual([alerts_after(9), alerts_after(1), alerts_after(50)], [0, 1, 1])
        self.ctl("clear")
        self.assertEqual([alerts_after(9), alerts_after(1)], [0, 1])

    def test_it_can_stop_the_session(self):
        self.when_pings_reach(10, "--action=stop-session", "s", "--action=notify")
        heard = self.listen()
        app = self.launch("ping", 10)
        heard()
        app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 10})


class AddValue(Conditions):
    def test_it_adds_to_a_key_of_the_shared_group(self):
        self.emit("ping", 3)
        self.ctl("add-value", "--channel=c", "--key=pings")
        self.ctl("add-value", "--channel=c", "--key={as is}", "--amount=-40")
        self.assertEqual(self.by_group(), {
            ("shared", "pings"): 1, ("user-per-user", "pings"): 3,
            ("shared", "{as is}"): -40, ("user-per-user", "{as is}"): 0})

    def test_it_needs_a_started_session(self):
        self.ctl("stop")
        self.assertIn("stopped", self.refused("add-value", "--channel=c", "--key=k"))
        self.assertEqual(self.totals(), {})

    def test_it_is_refused_by_a_full_map(self):
        self.channel("small", "--max-key-count=1")
        self.ctl("add-value", "--channel=small", "--key=a")
        self.assertIn("full", self.refused("add-value", "--channel=small", "--key=b"))
        self.assertEqual(self.totals("small"), {"a": 1})
