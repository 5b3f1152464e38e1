"""Why is it zero? list-events, explain, and add-trigger's warnings."""

import harness


class ListEvents(harness.TallyTest):
    def rows(self, glob):
        return [line.split(maxsplit=4) for line in self.ctl("list-events", glob).splitlines()[1:]]

    def test_events_come_with_their_levels_fields_and_types(self):
        self.launch("attach")
        self.launch("attach")
        self.assertEqual(self.rows("app:sample"), [
            ["app:sample", "DEBUG_LINE", "1", "2", "s:int, u:uint, d:double, text:string"]])
        self.assertEqual(self.rows("disk:*"),
                         [["disk:lost", "CRIT", "1", "2"], ["disk:slow", "WARNING", "1", "2"]])

    def test_they_go_with_their_last_process(self):
        self.launch("attach").finish()
        self.eventually(lambda: self.rows("*"), [])


class Explain(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.session("--max-key-count=2")
        self.app = self.launch("attach")

    def explain(self):
        """The first line of what it says about the trigger "t", and the reasons under that."""
        headline, *reasons = self.ctl("explain", "t").splitlines()
        return headline, [reason.strip() for reason in reasons]

    def assert_reason(self, pattern, key, event, *action_options, **options):
        """explain gives just that reason, and add-trigger warned of it but accepted."""
        warning = self.count(key, event, *action_options, name="t", **options)
        headline, [reason] = self.explain()
        self.assertRegex(reason, pattern)
        self.assertIn(reason, warning)
        return headline

    def test_a_sound_trigger_has_its_sites_and_processes_and_no_warning(self):
        self.launch("attach")
        self.assertEqual(self.count("k", "disk:*", name="t"), "")
        headline, reasons = self.explain()
        self.assertRegex(headline, ": bound, matches 2 sites in 2 processes$")
        self.assertEqual(reasons, [])

    def test_a_missing_session(self):
        self.ctl("destroy", "s")
        self.assertIn("not bound", self.assert_reason("'s' does not exist", "k", "app:ping"))

    def test_a_stopped_session(self):
        self.ctl("stop")
        self.assertIn(": bound", self.assert_reason("'s' is stopped", "k", "app:ping"))

    def test_a_missing_channel_with_the_nearest_name(self):
        self.channel("requests")
        headline = self.assert_reason("'reqeusts'.*'requests'", "k", "app:ping", channel="reqeusts")
        self.assertIn("not bound", headline)

    def test_an_unknown_event_with_the_nearest_name(self):
        self.assertIn("0 sites", self.assert_reason("'app:pnig'.*'app:ping'", "k", "app:pnig"))

    def test_an_unknown_label_with_the_nearest_name(self):
        self.assert_reason("'color'.*'colour'", "k", "app:item", "--by=color")

    def test_an_unknown_field_in_a_filter_with_the_nearest_name(self):
        self.assert_reason("'txet'.*'text'", "k", "app:sample", rule=['--filter=txet == "a"'])

    def test_a_field_that_many_events_lack_is_reported_once(self):
        self.assert_reason("'nosuch' in event .* and others", "k", "*", "--by=nosuch")

    def test_an_error_that_a_filter_names_gets_its_number(self):
        self.assert_reason("'ENOENT'.* number, 2$", "k", "app:item", rule=["--filter=n == ENOENT"])

    def test_an_amount_of_the_wrong_type(self):
        self.assert_reason("'colour'.*wrong type", "k", "app:item", "--amount=colour")

    def test_a_field_of_the_wrong_type_in_a_filter(self):
        self.assert_reason("'colour'.*wrong type", "k", "app:item", rule=["--filter=colour > 3"])

    def test_a_level_that_rules_the_event_out(self):
        self.assert_reason("level.*'app:ping'", "k", "app:ping", rule=["--log-level=ERR"])

    def test_a_key_that_is_too_long(self):
        self.assert_reason("limit of 511", "x" * 499 + "{event_name}", "app:event*")

    def test_a_map_too_full_for_a_fixed_key(self):
        self.count("{event_name}", "disk:*")
        self.app.do("slow", 1)
        self.assert_reason("full.*'late'", "late", "app:ping")

    def test_a_map_that_a_field_has_filled(self):
        self.count("k", "app:item", "--by=n", name="t")
        self.app.do("item", 10)
        self.assertRegex(self.explain()[1][0], "full")

    def test_maps_that_fields_have_filled_in_several_sessions(self):
        self.count("k", "app:item", "--by=n")
        self.ctl("create", "other")
        self.ctl("add-map-channel", "--type=user", "--max-key-count=3", "d")
        self.ctl("start")
        self.ctl("add-trigger", "--condition=event-rule-matches", "--type=user", "--name=app:item",
                 "--action=incr-map-value", "--channel=d", "--key=h", "--histogram=n", "--by=n")
        self.app.do("item", 10)
        self.assertRegex(self.ctl("explain"), "(?s)'c' is full.*'d' is full")

    def test_processes_that_have_all_gone(self):
        self.count("k", "app:ping", name="t")
        self.app.finish()
        self.eventually(lambda: "0 processes" in self.explain()[0])
        self.assertRegex(self.explain()[1][0], "exited")

    def test_no_process_yet(self):
        self.stop_daemon()
        (self.rundir / "state.journal").unlink()
        self.start_daemon()
        self.count("pings", "app:ping")
        self.assertIn("no instrumented process", self.ctl("explain"))

    def test_a_threshold_on_an_unknown_key_with_the_nearest_name(self):
        self.ctl("add-value", "--channel=c", "--key=errors")
        self.ctl("add-trigger", "--name=t", "--condition=map-value-ge", "--channel=c",
                 "--key=erors", "--threshold=1", "--action=notify")
        self.assertRegex(self.explain()[1][0], "'erors'.*'errors'")

    def test_how_often_another_condition_has_fired(self):
        self.ctl("add-trigger", "--name=t", "--condition=session-stopped", "--action=notify")
        self.ctl("stop")
        self.assertRegex(self.explain()[0], "fired 1 time$")
