"""Sessions, channels, rules and keys that need no field."""

import os
import pwd

import harness


class Keys(harness.TallyTest):
    def test_placeholders_expand_for_each_event(self):
        self.session()
        self.count("{event_name}", "disk:*")
        self.count("all/{provider_name}", "*")
        self.emit("ping", 40, "item", 2, "slow", 3, "lost", 1)
        self.assertEqual(self.totals(),
                         {"disk:slow": 3, "disk:lost": 1, "all/app": 42, "all/disk": 4})

    def test_doubled_braces_are_braces(self):
        self.session()
        self.count("{{{provider_name}}}{{event_name}}", "app:ping")
        self.emit("ping", 2)
        self.assertEqual(self.totals(), {"{app}{event_name}": 2})

    def test_a_key_exists_once_a_process_with_a_matching_site_has_attached(self):
        self.session()
        self.count("{event_name}", "disk:*")
        self.count("nothing", "no:such")
        self.assertEqual(self.totals(), {})
        self.emit("ping", 1)
        self.assertEqual(self.totals(), {"disk:slow": 0, "disk:lost": 0})

    def test_a_full_channel_keeps_the_keys_of_earlier_triggers(self):
        self.session("--max-key-count=2")
        for key in ("oldest", "older", "newest"):
            self.count(key, "app:ping")
        self.emit("ping", 6)
        self.assertEqual(self.totals(), {"oldest": 6, "older": 6})

    def test_one_trigger_runs_all_its_actions(self):
        self.session()
        self.channel("d")
        self.count("a", "app:ping", *self.increment("b"), *self.increment("a", channel="d"))
        self.emit("ping", 4)
        self.assertEqual((self.totals(), self.totals("d")), ({"a": 4, "b": 4}, {"a": 4}))

    def count_pings_twice(self, policy):
        self.session(f"--update-policy={policy}")
        self.count("hits", "app:ping")
        self.count("hits", "app:*")
        self.emit("ping", 30, "item", 4)

    def test_per_event_adds_once_when_two_triggers_give_one_key(self):
        self.count_pings_twice("per-event")
        self.assertEqual(self.totals(), {"hits": 34})

    def test_per_rule_match_adds_for_each_trigger(self):
        self.count_pings_twice("per-rule-match")
        self.assertEqual(self.totals(), {"hits": 64})


class Rules(harness.TallyTest):
    def totals_by(self, rules):
        self.session()
        for key, (event, *rule) in rules.items():
            self.count(key, event, rule=rule)
        self.emit("ping", 1000, "item", 100, "slow", 10, "lost", 1)
        return self.totals()

    def test_only_the_star_is_special_in_a_name(self):
        totals = self.totals_by({"inner": ["d*:*o*t"], "ends": ["*:i*"], "prefix": ["app:pin"],
                                 "mark": ["app:p?ng"], "escaped": ["app:\\*"]})
        self.assertEqual(totals, {"inner": 1, "ends": 100})

    def test_a_level_is_exact_or_a_least_severity(self):
        totals = self.totals_by({"exact": ["*", "--log-level=WARNING"],
                                 "severe": ["*", "--log-level=WARNING.."],
                                 "worse": ["*", "--log-level=ERR.."],
                                 "default": ["*", "--log-level=DEBUG_LINE"]})
        self.assertEqual(totals, {"exact": 10, "severe": 11, "worse": 1, "default": 1100})

    def test_exclusions_take_events_out(self):
        totals = self.totals_by({"one": ["app:*", "--exclude-name=app:ping"],
                                 "two": ["*", "--exclude-name=app:*", "--exclude-name=*:lost"]})
        self.assertEqual(totals, {"one": 100, "two": 10})


class RunningProcesses(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.count_pings()
        self.app = self.launch("ping", 1)

    def test_stop_and_start_hold_from_the_moment_they_return(self):
        self.ctl("stop")
        self.app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 1})
        self.ctl("start")
        self.app.do("ping", 300)
        self.assertEqual(self.totals(), {"pings": 301})

    def test_a_new_trigger_reaches_them(self):
        self.app.do("item", 5)
        self.count("items", "app:item")
        self.app.do("item", 7, "ping", 1)
        self.assertEqual(self.totals(), {"pings": 2, "items": 7})

    def test_removing_a_trigger_stops_them_and_keeps_the_value(self):
        self.ctl("remove-trigger", "first")
        self.app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 1})

    def test_a_channel_added_to_a_started_session_counts_from_then_on(self):
        self.count("pings", "app:ping", channel="late")
        self.app.do("ping", 20)
        self.channel("late")
        self.app.do("ping", 300)
        self.assertEqual((self.totals(), self.totals("late")), ({"pings": 321}, {"pings": 300}))

    def test_a_removed_channel_goes_and_its_neighbour_counts_on(self):
        self.channel("other")
        self.count("pings", "app:ping", channel="other")
        self.app.do("ping", 20)
        self.ctl("remove-map-channel", "--type=user", "c")
        self.app.do("ping", 300)
        self.assertEqual(self.sql("SELECT name FROM channels"), [("other",)])
        self.assertEqual(self.totals("other"), {"pings": 320})

    def test_a_channel_of_a_removed_one_s_name_starts_from_nothing(self):
        self.ctl("remove-map-channel", "--type=user", "c")
        self.channel("c")
        self.app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 20})

    def test_triggers_bind_to_a_session_made_again(self):
        self.ctl("destroy", "s")
        self.app.do("ping", 20)
        self.session()
        self.app.do("ping", 300)
        self.assertEqual(self.totals(), {"pings": 300})

    def test_two_sessions_count_apart(self):
        self.ctl("create", "t")
        self.ctl("add-map-channel", "--session=t", "--type=user", "c")
        self.ctl("add-trigger", "--condition=event-rule-matches", "--type=user", "--name=app:ping",
                 "--action=incr-map-value", "--session=t", "--type=user", "--channel=c", "--key=k")
        self.ctl("start", "t")
        self.app.do("ping", 20)
        self.ctl("stop", "s")
        self.app.do("ping", 300)
        self.assertEqual((self.totals(), self.totals(session="t")), ({"pings": 21}, {"k": 320}))


class Sessions(harness.TallyTest):
    def test_a_trigger_may_come_before_its_session_and_channel(self):
        self.count("pings", "app:ping")
        self.session()
        self.emit("ping", 8)
        self.assertEqual(self.totals(), {"pings": 8})

    def test_a_session_counts_nothing_before_its_first_start(self):
        self.ctl("create", "s")
        self.channel("c")
        self.count("pings", "app:ping")
        app = self.launch("ping", 1)
        self.ctl("start")
        app.do("ping", 20)
        self.assertEqual(self.totals(), {"pings": 20})

    def test_clear_zeroes_live_and_shared_values_and_keeps_the_keys(self):
        self.session("--buffer-ownership=process")
        self.count("{event_name}", "disk:*")
        self.emit("lost", 5)
        app = self.launch("slow", 30)
        self.wait_for_retirement(living=1)
        self.assertEqual(self.totals(), {"disk:slow": 30, "disk:lost": 5})
        self.ctl("clear")
        self.assertEqual(self.sql("SELECT DISTINCT value FROM vmap"), [(0,)])
        app.do("slow", 4)
        app.finish()
        self.wait_for_retirement()
        self.assertEqual(self.totals(), {"disk:slow": 4, "disk:lost": 0})

    def test_a_refused_command_changes_nothing(self):
        def state():
            return self.ctl("list", "s"), self.ctl("list-triggers"), self.totals()

        self.count_pings()
        self.emit("ping", 3)
        before = state()
        channel = ["add-map-channel", "--type=user"]
        rule = ["--condition=event-rule-matches", "--type=user"]
        for command in (["create", "s"],
                        [*channel, "c"],
                        [*channel, "--max-key-count=0", "d"],
                        [*channel, "--value-type=text", "d"],
                        [*channel, "--buffer-ownership=user", "--dead-process-policy=drop", "d"],
                        [*channel, "--session=absent", "d"],
                        ["remove-map-channel", "--type=user", "absent"],
                        ["show-maps", "--session=absent"],
                        ["remove-trigger", "absent"],
                        ["add-trigger", "--name=first", *rule, *self.increment("k")],
                        ["add-trigger", *rule, "--filter=n ==", *self.increment("k")],
                        ["add-trigger", *rule, *self.increment("{provider_name")],
                        ["add-trigger", *rule, *self.increment("k"), *self.increment("{what}")]):
            with self.subTest(command):
                self.refused(*command)
        self.assertEqual(state(), before)


class Export(harness.TallyTest):
    def test_the_tables_have_lttng_s_columns(self):
        self.session()
        for table, columns in {
            "channels": "id name type",
            "groups": "id channel_id type owner_id owner_name value_type",
            "keys": "id name",
            "entries": "group_id part_id key_id value has_overflow",
            "vmap": "channel_name channel_type group_type owner_id owner_name value_type "
                    "part_id key value has_overflow",
        }.items():
            rows = self.sql("SELECT name FROM pragma_table_info(?)", table)
            self.assertEqual([name for name, in rows], columns.split())

    def test_a_user_s_group_has_a_map_for_each_cpu_and_the_shared_group_has_one(self):
        cpu = max(os.sched_getaffinity(0))
        self.session("--value-type=signed-int-32")
        self.count("o'clock", "app:ping")
        self.emit("cpu", cpu, "ping", 3)
        owner = ("user-per-user", os.geteuid(), pwd.getpwuid(os.geteuid()).pw_name)
        rows = self.sql("SELECT group_type, owner_id, owner_name, value_type, part_id, key, value "
                        "FROM vmap ORDER BY part_id")
        self.assertGreater(len(rows), cpu + 1)
        self.assertEqual(rows, [
            ("shared", None, None, "signed-int-64", None, "o'clock", 0),
            *((*owner, "signed-int-32", part, "o'clock", 3 * (part == cpu))
              for part in range(len(rows) - 1))])
