"""No request shows a user anything of another's, or changes it.

Bob sends each request with the names and IDs of what Alice has, and again once she has nothing. The
two replies have to be the same, down to the words of a refusal.
"""

import ctypes
import errno
import os
import signal
import socket

import features
import harness
import wire
from harness import ALICE, BOB

USER = wire.CONTROL.numbers["CHANNEL_TYPE_USER"]
CHANNEL = {"name": "c", "type": USER, "max_key_count": 8}
ORIGIN = "/hers.yaml"


def on_start(name, action, session):
    return {"name": name, "actions": [{"type": wire.CONTROL.numbers[action], "session": session}],
            "condition": {"type": wire.CONTROL.numbers["CONDITION_TYPE_SESSION_STARTED"]}}


def probes(channel_id, group_id):
    """{request: [bodies]}. They leave Bob with nothing, as he began."""
    hers = {"name": "s"}
    return {
        "hello": [{"protocol_version": 1}],
        "get_health": [{}],
        "list_sessions": [{}, hers],
        "list_triggers": [{}],
        "list_events": [{}],
        "list_kernel_events": [{"type": 1}],
        "start_session": [hers],
        "stop_session": [hers],
        "clear_session": [hers],
        "clear_keys": [hers],
        "add_channel": [{"session": "s", "channel": CHANNEL | {"name": name}} for name in "cd"],
        "remove_channel": [{"session": "s", "type": USER, "name": "c"}],
        "read": [{"session": "s"}, {"session": "s", "reset": 1}, {"channel_id": channel_id},
                 {"channel_id": channel_id, "reset": 1},
                 {"channel_id": channel_id, "group_id": group_id}],
        "add_value": [{"session": "s", "channel": "c", "key": "pings", "amount": 1}],
        "subscribe": [{"triggers": ["told"]}, {}],
        "add_trigger": [wire.counting("first", "app:pin", "pings"),
                        wire.counting("", "app:*", "pings", session="ss")
                        | {"owner_uid": ALICE, "of_administrator": 1}],
        "add_trigger_of_user": [{"trigger": wire.counting(name, "app:pin", "pings"),
                                 "owner_uid": ALICE} for name in ("first", "new")],
        "explain": [{}, {"name": "first"}, {"name": "told"}],
        "remove_trigger": [{"name": "first", "has_owner": 1, "owner_uid": ALICE}, {"name": "told"},
                           {"name": "first"}, {"name": "trigger0"}],
        "apply": [{"origins": [ORIGIN]},
                  {"origins": [ORIGIN], "items": [{"channel": {"session": "s",
                                                               "channel": CHANNEL}}]},
                  {"origins": [ORIGIN], "dry_run": 1, "items": [{"session": hers}]}],
        "create_session": [{"name": "loaded"}, {}],
        "destroy_session": [hers, {"name": "loaded"}, {"name": "auto0"}],
    }


def without_own(message):
    """Less what follows the clock, or Bob's own earlier requests."""
    if isinstance(message, list):
        return [without_own(item) for item in message]
    if not isinstance(message, dict):
        return message
    varying = ["id", "created_at", *(["used"] if message.get("name") == b"rule-changes" else [])]
    return {field: without_own(value) for field, value in message.items() if field not in varying}


@harness.needs_root
class Isolation(harness.TallyTest):
    def setUp(self):
        super().setUp()
        self.alice = wire.Peer(self, ALICE)
        self.count_pings(user=ALICE)
        self.app = self.launch("ping", 20, user=ALICE)
        [values] = self.alice.must(read={"session": "s"})["snapshot"]["channels"]
        self.channel_id = values["channel_id"]
        [self.group_id] = [group["id"] for group in values["groups"] if group.get("owner_id")]


class Requests(Isolation):
    def test_every_control_request_is_probed(self):
        self.assertCountEqual([*probes(0, 0), "id", "transient", "required_features"],
                              wire.CONTROL.messages["Request"])

    def test_every_field_of_an_attach_has_been_considered(self):
        # The tests below cover those that can name what is another's.
        names_others = ["token", "mapped_groups", "missed_sites", "missed_counts", "waiting_site",
                        "short_groups", "grown_group", "is_for_parent"]
        own = ["brings_missed_file", "is_addition", "stranded_file",
               "protocol_version", "word_size", "name", "sites", "report_only", "over_quota",
               "missed_had_plan", "waiting_had_plan", "features", "shares_gauges",
               "ran_without_plan", "gauges", "stale_contexts", "is_freezing"]
        self.assertCountEqual(names_others + own, wire.ATTACH.messages["Request"])

    def replies_to_bob(self, bob):
        return [(request, body, without_own(bob.call(**{request: body})))
                for request, bodies in probes(self.channel_id, self.group_id).items()
                for body in bodies]

    def what_alice_has(self):
        return (self.alice.must(list_sessions={}), self.alice.must(list_triggers={}),
                self.totals(user=ALICE), self.drops(user=ALICE))

    def test_no_reply_depends_on_what_another_has_and_no_request_changes_it(self):
        self.alice.must(add_trigger=on_start("told", "ACTION_TYPE_NOTIFY", ""))
        self.alice.must(add_trigger=wire.counting("", "app:tick", "ticks"))
        self.alice.must(create_session={})
        self.alice.must(apply={"origins": [ORIGIN], "items": [{"session": {"name": "loaded"}}]})
        bob = wire.Peer(self, BOB)
        # As the probes leave him, since a subscription takes memory of his.
        bob.must(subscribe={})
        before = self.what_alice_has()
        beside_her = self.replies_to_bob(bob)
        self.assertEqual(self.what_alice_has(), before)

        for trigger in ("first", "told", "trigger0"):
            self.alice.must(remove_trigger={"name": trigger})
        for session in ("s", "loaded", "auto0"):
            self.alice.must(destroy_session={"name": session})
        self.app.finish()
        for first, second in zip(beside_her, self.replies_to_bob(bob), strict=True):
            self.assertEqual(first, second)

    def test_no_kernel_rule_is_even_tried_for_a_user(self):
        """The consumer could tell him about files and processes that he cannot see."""
        bob = wire.Peer(self, BOB)
        denied = wire.CONTROL.numbers["STATUS_PERMISSION"]
        for name, number in wire.CONTROL.numbers.items():
            if not name.startswith("EVENT_RULE_TYPE_KERNEL"):
                continue
            trigger = wire.counting("t", "task-clock", "k")
            trigger["condition"]["rule"] |= {"type": number, "scope_pid": self.app.pid}
            trigger["actions"][0]["channel_type"] = wire.CONTROL.numbers["CHANNEL_TYPE_KERNEL"]
            with self.subTest(name):
                self.assertEqual(bob.call(add_trigger=trigger)["status"], denied)
                self.assertEqual(bob.call(apply={"origins": [""], "items": [{"trigger": trigger}]})
                                 ["status"], denied)

    def test_another_s_group_cannot_be_read_through_one_s_own_channel(self):
        self.session(user=BOB)
        bob = wire.Peer(self, BOB)
        [channel] = bob.must(list_sessions={})["sessions"]["sessions"][0]["channels"]
        hers, nobodys = (bob.call(read={"channel_id": channel["id"], "group_id": group})
                         for group in (self.group_id, 1))
        self.assertEqual(hers, nobodys)
        self.assertNotIn("snapshot", hers)

    def test_a_subscriber_hears_only_of_their_own_triggers_and_processes(self):
        bob = wire.Peer(self, BOB)
        bob.must(subscribe={})
        for user in (ALICE, BOB):
            for condition in ("process-exited", "session-stopped"):
                self.ctl("add-trigger", f"--condition={condition}", "--action=notify", user=user)
        self.app.finish()
        self.ctl("stop", "s", user=ALICE)
        own = self.launch("ping", 1, user=BOB)
        own.finish()
        first = bob.receive()["notification"]
        self.assertEqual((first["owner_uid"], first["pid"]), (BOB, own.pid))

    def test_ids_do_not_count_what_others_make(self):
        bob = wire.Peer(self, BOB)
        earlier = self.alice.must(read={"session": "s"})["snapshot"]["taken_at"]
        session = bob.must(create_session={})["session"]
        # It is the time in microseconds, and so says nothing new.
        self.assertTrue(earlier // 1000 <= session["id"] <= session["created_at"] // 1000 + 10)


class Attaching(Isolation):
    def test_an_attach_gets_no_segment_of_another_s(self):
        self.assertNotIn("segments", wire.attach(self, BOB, mapped_groups=[self.group_id]))

    def test_an_attach_cannot_tell_another_s_group_from_none(self):
        asked = [self.group_id, self.group_id + 1]
        self.assertEqual(wire.attach(self, BOB, mapped_groups=asked)["retired_groups"], asked)
        self.assertEqual(wire.attach(self, ALICE, token=2, mapped_groups=asked)["retired_groups"],
                         asked[1:])

    def test_an_attach_that_is_short_of_room_in_another_s_group_is_answered_as_any_other(self):
        before = self.totals(user=ALICE)
        self.assertEqual(wire.attach(self, BOB, short_groups=[self.group_id]),
                         wire.attach(self, BOB, short_groups=[self.group_id + 1]))
        self.assertEqual(self.totals(user=ALICE), before)

    def test_missed_events_are_not_another_s_drops(self):
        wire.attach(self, BOB, missed_sites=[0], missed_counts=[7], waiting_site=1)
        self.assertEqual(self.drops(user=ALICE), {})

    def test_nobody_attaches_in_the_name_of_another_s_process(self):
        self.assertEqual(wire.attach(self, BOB, is_for_parent=True), {"error": errno.ESRCH})

    def fork_as(self, pid):
        """clone3() with set_tid. Returns as fork() does."""
        tid = ctypes.c_int(pid)
        arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0,
                                           ctypes.addressof(tid), 1)
        child = ctypes.PyDLL(None, use_errno=True).syscall(435, arguments, ctypes.c_size_t(80))
        if child < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return child

    @features.needs(features.chosen_pids)
    def test_a_dead_process_s_socket_does_not_end_the_next_holder_of_its_pid(self):
        left_behind = self.enterContext(socket.socket(socket.AF_UNIX))
        if not (pid := os.fork()):
            os.setuid(BOB)
            os._exit(left_behind.connect_ex(str(self.rundir / "attach.sock")))
        self.assertEqual(os.waitpid(pid, 0)[1], 0)
        try:
            os.close(left_behind.getsockopt(socket.SOL_SOCKET, 77))
        except OSError:
            self.skipTest("needs SO_PEERPIDFD (Linux 6.5)")
        if not self.fork_as(pid):
            try:
                os.setuid(ALICE)
                wire.attach(self)
                os.kill(pid, signal.SIGSTOP)
            finally:
                os._exit(0)
        self.addCleanup(os.waitpid, pid, 0)
        self.addCleanup(os.kill, pid, signal.SIGKILL)
        os.waitid(os.P_PID, pid, os.WSTOPPED)
        left_behind.sendall(wire.ATTACH.frame(wire.attach_request(token=2)))
        left_behind.recv(1)
        [event] = [event for event in self.alice.must(list_events={})["events"]["events"]
                   if event["name"] == b"app:ping" and "fields" not in event]
        self.assertEqual(event["process_count"], 2)


@harness.needs_root
class Consumer(harness.TallyTest):
    def test_a_user_cannot_pose_as_the_session_daemon(self):
        path = self.rundir / "consumer.sock"
        with self.assertRaises(PermissionError):
            wire.connect(path, BOB)

    def test_the_consumer_checks_its_peer_even_if_its_socket_is_open_to_all(self):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.dir / "open.sock"))
            listener.listen()
            (self.dir / "open.sock").chmod(0o666)
            consumer = self.spawn("tally-consumerd", f"--listen-fd={listener.fileno()}",
                                  pass_fds=[listener.fileno()])
        with wire.connect(self.dir / "open.sock", BOB) as peer:
            self.assertEqual(peer.recv(1), b"")
        self.assertIn(str(BOB), consumer.log.read_text())

    def test_a_user_cannot_pose_as_the_consumer(self):
        self.stop_daemon()
        path = self.rundir / "consumer.sock"
        path.unlink(missing_ok=True)
        impostor = self.enterContext(socket.socket(socket.AF_UNIX))
        impostor.settimeout(harness.PATIENCE)
        impostor.bind(str(path))
        # A listener's credentials are taken at listen().
        os.seteuid(BOB)
        try:
            impostor.listen()
        finally:
            os.seteuid(0)
        self.start_daemon()
        self.count_pings()
        self.emit("ping", 3)
        self.assertEqual(self.totals(), {"pings": 3})
        with impostor.accept()[0] as visitor:
            self.assertEqual(visitor.recv(1), b"")

    def test_a_user_can_write_to_nothing_in_the_run_directory(self):
        files = [self.rundir, *(path for path in self.rundir.iterdir() if not path.is_socket())]
        for path in files:
            self.execute("test", "-w", path, user=BOB, status=1)
