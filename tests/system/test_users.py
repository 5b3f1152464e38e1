"""Who sees what, and whose processes are counted."""

import harness
from harness import ALICE, BOB


@harness.needs_root
class Users(harness.TallyTest):
    def emit_as_everybody(self):
        for user, pings in {None: 1, ALICE: 20, BOB: 300}.items():
            self.emit("ping", pings, user=user)

    def by_owner(self, user=None):
        return dict(self.sql("SELECT owner_id, SUM(value) FROM vmap WHERE group_type != 'shared' "
                             "GROUP BY 1", user=user))

    def test_an_administrator_counts_every_user_in_a_group_of_their_own(self):
        self.count_pings()
        self.emit_as_everybody()
        self.assertEqual(self.by_owner(), {0: 1, ALICE: 20, BOB: 300})

    def test_other_users_count_only_their_own_processes(self):
        self.count_pings(user=ALICE)
        self.count_pings(user=BOB)
        self.emit_as_everybody()
        self.assertEqual((self.by_owner(ALICE), self.by_owner(BOB)), ({ALICE: 20}, {BOB: 300}))

    def test_a_user_can_neither_see_nor_change_what_is_another_s(self):
        self.count_pings(user=ALICE)
        self.emit("ping", 20, user=ALICE)
        for command in (["show-maps", "--session=s"], ["export-maps", "--session=s"],
                        ["list", "s"], ["stop", "s"], ["clear", "s"], ["destroy", "s"],
                        ["add-map-channel", "--session=s", "--type=user", "d"],
                        ["add-value", "--session=s", "--channel=c", "--key=pings"],
                        ["remove-trigger", "first"],
                        ["remove-trigger", f"--owner-uid={ALICE}", "first"]):
            with self.subTest(command):
                self.refused(*command, user=BOB)
        for verb in ("list", "list-triggers", "explain"):
            self.assertNotIn(str(ALICE), self.ctl(verb, user=BOB))
        self.emit("ping", 1, user=ALICE)
        self.assertEqual(self.totals(user=ALICE), {"pings": 21})

    def test_an_administrator_sees_everybody_s(self):
        self.ctl("create", "private", user=ALICE)
        self.count("pings", "app:ping", name="hers", user=ALICE)
        self.assertIn("private", self.ctl("list"))
        self.assertIn("hers", self.ctl("list-triggers"))

    def test_a_user_s_triggers_do_not_reach_an_administrator_s_session(self):
        self.session()
        self.count("pings", "app:ping", user=ALICE)
        self.ctl("add-trigger", "--condition=session-started", "--action=stop-session", "s",
                 user=ALICE)
        self.ctl("create", "own", user=ALICE)
        self.ctl("start", "own", user=ALICE)
        self.count("mine", "app:ping")
        self.emit("ping", 20, user=ALICE)
        self.assertEqual(self.totals(), {"mine": 20})

    def test_a_user_lists_only_the_events_of_their_own_processes(self):
        self.launch("attach", user=ALICE)
        self.assertIn("app:ping", self.ctl("list-events", user=ALICE))
        self.assertNotIn("app:ping", self.ctl("list-events", user=BOB))

    def test_any_user_can_run_a_private_daemon(self):
        self.stop_daemon()
        private = self.make_folder("private", user=ALICE)
        self.env |= {"TALLY_RUNDIR": str(private / "run"), "TALLY_STATEDIR": str(private / "state")}
        self.start_daemon(user=ALICE)
        self.count_pings(user=ALICE)
        self.emit("ping", 20, user=ALICE)
        self.assertEqual(self.by_owner(ALICE), {ALICE: 20})
