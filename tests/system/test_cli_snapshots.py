"""tallyctl away from the daemon: snapshot, --from, diff, --via and stdio."""

import os

import harness

VIA = "--via=tallyctl stdio"


class Elsewhere(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.session("--max-key-count=3")

    def add(self, key, amount):
        self.ctl("add-value", "-c", "c", "-k", key, f"--amount={amount}")

    def diff(self):
        return [line.split() for line in self.ctl("diff", "a", "b").splitlines()[2:] if line]

    def test_a_file_shows_what_the_daemon_did(self):
        self.count("k", "app:item", "--by=n")
        self.emit("item", 5)
        reads = [["list", "s"], ["show-maps"], ["show-maps", "-c", "c", "--per=cpu"],
                 ["export-maps"]]
        live = [self.ctl(*read) for read in reads]
        self.ctl("snapshot", "file")
        self.stop_daemon()
        self.assertEqual([self.ctl("--from=file", *read, env={"HOME": ""}) for read in reads], live)
        self.assertRegex(self.ctl("list", "--from", "file"), r"\ns +started")

    def test_a_snapshot_to_stdout_goes_to_the_file_that_is_open(self):
        (self.dir / "log").write_text("before\n")
        with open(self.dir / "log", "a") as log:
            self.execute("tallyctl", "snapshot", "/dev/stdout", stdout=log)
        self.assertEqual((self.dir / "log").read_bytes()[:15], b"before\nTALLYSNP")

    def test_a_dash_is_standard_output_or_input(self):
        self.add("k", 1)
        piped = self.execute("sh", "-c", "tallyctl snapshot - | tallyctl --from=- show-maps")
        self.assertEqual(piped.stdout, self.ctl("show-maps"))

    def test_a_snapshot_does_not_go_to_a_terminal(self):
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        self.assertIn("terminal", self.refused("snapshot", "-", stdout=slave))

    @harness.needs_root
    def test_a_replaced_snapshot_keeps_its_owner(self):
        self.ctl("snapshot", "file")
        os.chown(self.dir / "file", harness.ALICE, harness.ALICE)
        self.ctl("snapshot", "file")
        self.assertEqual((self.dir / "file").stat().st_uid, harness.ALICE)

    def test_a_file_cannot_be_reset(self):
        self.ctl("snapshot", "file")
        self.assertIn("snapshot file", self.refused("--from=file", "show-maps", "--reset"))

    def test_a_damaged_file_is_refused_by_name(self):
        self.add("some key", 1)
        self.ctl("snapshot", "good")
        good = (self.dir / "good").read_bytes()
        for name, content in [("empty", b""), ("short", good[:-1]), ("text", b"hello\n" * 20),
                              ("altered", good.replace(b"some key", b"same key")),
                              ("absent", None)]:
            if content is not None:
                (self.dir / name).write_bytes(content)
            for arguments in [f"--from={name}", "show-maps"], ["diff", "good", name]:
                result = self.execute("tallyctl", *arguments, status=1)
                self.assertIn(name, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_a_failed_snapshot_leaves_the_old_file(self):
        (self.dir / "file").write_text("old")
        self.refused("snapshot", "--session=missing", "file")
        self.assertEqual((self.dir / "file").read_text(), "old")
        self.assertIn("no/folder", self.refused("snapshot", "no/folder/file"))

    def test_diff_shows_only_what_changed(self):
        self.add("same", 1)
        self.add("wide", 2**63 - 1)
        self.ctl("snapshot", "a")
        for _ in range(2):
            self.add("wide", -2**63 + 1)
        self.add("new", 4)
        self.count("dropped", "app:ping")
        self.emit("ping", 2)
        self.ctl("snapshot", "b")
        self.assertEqual(self.diff(), [
            ["Channel", "c", "(user)"], ["KEY", "A", "B", "CHANGE"],
            ["new", "-", "4", "+4"], ["wide", str(2**63 - 1), str(1 - 2**63), str(2 - 2**64)],
            ["DROPPED", "A", "B", "CHANGE"], ["map", "full", "0", "2", "+2"]])

    def test_diff_shows_channels_that_came_and_went(self):
        self.add("k", 1)
        self.ctl("snapshot", "a")
        self.ctl("remove-map-channel", "c")
        self.channel("d")
        self.ctl("snapshot", "b")
        self.assertEqual([" ".join(row) for row in self.diff()], [
            "Channel c (user), only in A", "KEY A B CHANGE", "k 1 - -1",
            "Channel d (user), only in B"])

    def test_diff_says_when_nothing_changed(self):
        self.ctl("snapshot", "a")
        self.assertIn("No differences", self.ctl("diff", "a", "a"))

    def test_via_reaches_a_daemon_that_only_the_command_knows(self):
        via = f"--via=TALLY_RUNDIR={self.rundir} tallyctl stdio"
        away = {"TALLY_RUNDIR": str(self.dir / "nowhere")}
        self.ctl(via, "add-value", "-s", "s", "-c", "c", "-k", "k", env=away)
        self.assertEqual(self.totals(), {"k": 1})
        self.assertEqual(self.ctl(via, "export-maps", "-s", "s", env=away), self.ctl("export-maps"))

    def test_via_has_a_current_session_of_its_own(self):
        self.ctl(VIA, "create", "remote")
        self.assertIn("Session remote", self.ctl(VIA, "status"))
        self.assertIn("Session s", self.ctl("status"))

    def test_via_carries_a_reply_larger_than_any_buffer(self):
        self.channel("big", "--max-key-count=20000")
        self.count("k" * 40, "app:item", "--by=n", channel="big")
        self.emit("item", 20000)
        self.assertEqual(self.ctl(VIA, "show-maps", "-s", "s").count("k" * 40), 20000)

    def test_a_command_that_is_no_daemon_is_an_error(self):
        self.assertIn("no route", self.refused("--via=echo no route >&2", "list"))
        self.refused("--via=echo Welcome to the machine", "list")

    def test_stdio_ends_with_its_input(self):
        self.assertEqual(self.ctl("stdio"), "")
