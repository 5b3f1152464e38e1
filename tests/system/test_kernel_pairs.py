"""The time between two kernel events, return probes, and scopes by the task in a field."""

import json
import mmap
import os
import re
from pathlib import Path

import cgroups
import disks
import harness
from test_probe_calls import Probing, build, tearDownModule  # noqa: F401
from tracing import FUNCTION, TracingTest, needs_bpf, needs_uprobes

MILLISECOND = 1000000
SINCE_SEEK = ["--since=lseek"]


class Pairs(TracingTest):
    """lseek(offset, whence) begins a pair, and faccessat(filename) or probed_function() ends it."""

    def test_a_pair_of_one_thread_has_its_duration_and_the_fields_of_its_beginning(self):
        self.start()
        self.trace("ns", "--by=begin.offset", "--by=filename", "--by=begin.$ctx.procname",
                   "--amount=duration", event="faccessat", rule=SINCE_SEEK)
        self.app.do("seek", 1, 7, 0, "nap", 20, "look", "/a")
        [(key, duration)] = self.totals().items()
        self.assertEqual(key, 'ns{offset="7",filename="/a",procname="workload"}')
        self.assertTrue(20 * MILLISECOND <= duration < harness.PATIENCE * 1000 * MILLISECOND)
        self.assertEqual(self.own_drops(), {})

    def test_lone_ends_and_replaced_beginnings_are_drops_that_mark_nothing(self):
        self.start()
        self.trace("k", "--by=begin.offset", event="faccessat", rule=SINCE_SEEK)
        self.trace("quiet", event="faccessat", rule=[*SINCE_SEEK, "--allow-unpaired"])
        self.app.do("look", "/", "seek_each", 1, 3, "threads", 2, "look", "/", "look", "/")
        self.assertEqual(self.totals(), {'k{offset="3"}': 1, "quiet": 1})
        self.assertEqual(self.own_drops(), {"unmatched-end": 3, "displaced-beginning": 2})
        self.assertEqual(self.marks(), {})

    def test_what_either_filter_turns_down_is_no_drop(self):
        self.start()
        self.trace("k", "--by=begin.offset", event="faccessat",
                   rule=[*SINCE_SEEK, "--since-filter=whence == 1",
                         '--filter=filename == "/" && begin.offset > 1 && duration > 0'])
        self.app.do("look", "/other", *(step for offset, whence in [(1, 1), (2, 1), (3, 0), (4, 1)]
                                        for step in ("seek", 1, offset, whence, "look", "/")))
        self.assertEqual((self.totals(), self.own_drops()),
                         ({'k{offset="2"}': 1, 'k{offset="4"}': 1}, {}))

    def test_an_event_ends_one_pair_before_it_begins_the_next(self):
        self.start()
        self.trace("k", "--by=begin.filename", event="faccessat",
                   rule=["--since=faccessat", '--filter=begin.filename != "/skip*"'])
        self.app.do("look", "/a", "look", "/skipped", "look", "/b", "look", "/c")
        self.assertEqual(self.totals(), {'k{filename="/a"}': 1, 'k{filename="/b"}': 1})

    def test_strings_match_across_threads(self):
        self.start()
        self.trace("k", "--by=filename", event="faccessat", kind="syscall:exit",
                   rule=["--since=syscall:entry:faccessat", "--match=filename"])
        self.trace("again", "--by=filename", event="faccessat",
                   rule=["--since=faccessat", "--match=filename", "--allow-unpaired"])
        self.app.do("look", "/a", "look", "/b", "threads", 1, "look", "/a")
        self.assertEqual(self.totals(), {'k{filename="/a"}': 2, 'k{filename="/b"}': 1,
                                         'again{filename="/a"}': 1})

    @needs_uprobes
    def test_events_of_two_types_match_by_two_fields_and_outlive_each_daemon(self):
        self.start()
        self.trace("k", "--by=arg0", event=FUNCTION, kind="uprobe",
                   rule=["--since=kernel:syscall:entry:lseek", "--match=arg0=offset",
                         "--match=arg1=whence"])
        self.app.do("seek_each", 1, 3)
        self.kill_consumer()
        self.trace("other")
        self.app.do("threads", 1, "call", 1, 2, 0, "call", 1, 3, 1)
        self.kill_daemon()
        self.start_daemon()
        self.app.do("call", 1, 1, 0)
        self.assertEqual(self.counted(), {'k{arg0="2"}': 1, 'k{arg0="1"}': 1})
        self.assertEqual(self.own_drops(), {"unmatched-end": 1})

    def test_open_pairs_are_bounded_and_a_loss_for_want_of_room_is_marked(self):
        self.start()
        self.trace("k", name="t", rule=[*SINCE_SEEK, "--match=offset", "--filter=whence == 1",
                                        "--allow-unpaired"])
        self.app.do("seek_each", 0, 50000)
        self.assertEqual((self.own_drops(), self.marks()), ({}, {}))
        self.app.do("seek_each", 50000, 50000, "seek", 1, 99999, 1)
        self.assertEqual((self.totals(), self.own_drops()),
                         ({"k": 1}, {"displaced-beginning": 100000 - 65536}))
        self.assertIn("too many were open", self.explained("t"))

    def test_bad_fields_are_refused_by_name(self):
        self.start()
        for cause, rule, action in [
            ("'faccessat' has no field 'offset' to match", ["--match=offset"], []),
            ("'lseek' has no field 'ofset'.*nearest is 'offset'", ["--match=mode=ofset"], []),
            ("'filename'.* a string, but field 'fd'.* an integer", ["--match=filename=fd"], []),
            ("no field 'nosuch' to keep", [], ["--by=begin.nosuch"]),
            ("no field 'mode' to filter by", ["--since-filter=mode == 1"], []),
            ("'filename'.* no thread's ID", ["--task=filename"], []),
            ("no match for 'dfd'", ["--match=mode=fd", "--since=close", "--match=dfd=fd"], []),
            ("no system call matches 'nosuch'", ["--since=nosuch"], []),
            ("cannot be a pair", ["--since=user:app:ping"], []),
        ]:
            with self.subTest(cause):
                self.assert_refused(cause, "k", *action, event="faccessat", rule=SINCE_SEEK + rule)
        self.assert_refused("has no --since", "k", "--by=begin.fd")
        self.assert_refused("--match.*--since", "k", rule=["--match=fd"])

    def test_a_rule_is_listed_saved_and_loaded_whole(self):
        self.start()
        rule = ["--since=lseek", "--match=mode=whence", "--match=dfd=fd", "--since-filter=fd",
                "--since=kernel:syscall:exit:lseek", "--allow-unpaired", "--task=dfd"]
        self.trace("k", event="faccessat", rule=rule, name="t")
        listed = self.ctl("list-triggers")
        self.assertIn(" ".join(rule), " ".join(listed.replace("\\", "").split()))
        as_json = self.ctl("list-triggers", "--format=json")
        self.assertEqual(re.findall(r'"begin_field": *"(\w+)"', as_json), ["whence", "fd"])
        saved = self.ctl("save")
        self.ctl("remove-trigger", "t")
        self.ctl("load", "-", input=saved)
        self.assertEqual(self.ctl("list-triggers"), listed)


def switches(pid):
    """How often its main thread has left a CPU: to sleep, and otherwise."""
    status = Path(f"/proc/{pid}/status").read_text()
    return [int(count) for count in re.findall(r"ctxt_switches:\s*(\d+)", status)]


class Scheduler(TracingTest):
    def load(self, name, *scope):
        """A ready rule, limited to a scope."""
        text = (harness.SOURCE / f"share/rules/{name}.yaml").read_text()
        self.ctl("load", "-", input=text.replace("event-rule-matches:\n", "\n        ".join(
            ["event-rule-matches:", *scope]) + "\n"))

    def assert_only_skips(self, name):
        self.assertEqual(set(self.drops(name, session=name)) - {"kernel-miss"}, set())

    def assert_counted(self, name, key, count):
        """The kernel skips an interrupt's event that falls inside another test's BPF program."""
        counted = self.totals(name, session=name)[key]
        skipped = self.drops(name, session=name).get("kernel-miss", 0)
        self.assertIn(counted, range(count - skipped, count + 1))

    def settled_switches(self):
        self.eventually(lambda: harness.blocked_call(self.app.pid)[1:2], [0])  # it reads stdin
        return switches(self.app.pid)

    def nap(self, sessions):
        """Its switches. Some kernels emit no event in certain threads, so plain counts vouch."""
        self.ctl("create", "s")
        self.kernel_channel("c")
        self.ctl("start", "s")
        for key, event, field in ("in", "sched_switch", "next_pid"), ("up", "sched_wakeup", "pid"):
            self.trace(key, event=event, kind="tracepoint", rule=[f"--task={field}"])
        for _ in range(10):
            before = self.settled_switches()
            for session in "s", *sessions:
                self.ctl("clear", session)
            self.app.do(*["nap", 2] * 25)
            slept, preempted = (now - then for now, then in zip(self.settled_switches(), before))
            seen = self.totals()
            if seen["in"] == slept + preempted and seen["up"] >= slept:
                return slept + preempted
        return self.fail(f"the kernel never reported all the switches: {seen}")

    def check_rules(self, scope):
        names = "runqlat", "cpudist", "offcputime"
        self.settled_switches()
        for name in names:
            self.load(name, scope)
        count = self.nap(names)
        self.assertGreater(count, 20)
        for name in "runqlat", "cpudist":
            self.assert_only_skips(name)
            self.assert_counted(name, f"{name}[count]", count)
        self.assert_only_skips("offcputime")
        asleep = self.totals("offcputime", session="offcputime")
        self.assertTrue(all("workload" in key for key in asleep), asleep)
        napping = [ns for key, ns in asleep.items() if "nanosleep" in key.partition("kstack=")[2]]
        self.assertGreater(sum(napping), 40 * MILLISECOND)

    @harness.not_under_tsan
    def test_the_ready_rules_count_each_switch_of_a_process(self):
        self.app = self.launch()
        self.check_rules(f"pid: {self.app.pid}")

    @harness.not_under_tsan
    def test_the_ready_rules_count_each_switch_below_a_cgroup(self):
        with cgroups.temporary() as cgroup:
            self.app = self.launch()
            (cgroup / "below").mkdir()
            (cgroup / "below/cgroup.procs").write_text(str(self.app.pid))
            try:
                self.check_rules(f"cgroup: {cgroup}")
            finally:
                self.app.finish()

    @harness.not_under_tsan
    def test_a_rule_without_a_beginning_is_scoped_by_the_task_in_its_field(self):
        self.start()
        self.trace("born", event="sched_wakeup_new", kind="tracepoint", rule=["--task=pid"])
        self.trace("signalled", event="signal_generate", kind="tracepoint",
                   rule=["--task=pid", "--filter=sig == 28"])
        other = self.launch("threads", 2, "ping", 1)
        self.app.do("threads", 3, "ping", 1)
        for pid in self.app.pid, other.pid, os.getpid():
            os.kill(pid, 28)
        self.assertEqual(self.totals(), {"born": 3, "signalled": 1})

    def test_biolatency_counts_each_request_and_flush_of_a_disk(self):
        with disks.loop_device(self.dir / "disk") as (disk, path), mmap.mmap(-1, 4096) as page:
            self.load("biolatency")
            for block in range(40):
                (os.pwritev if block % 2 else os.preadv)(disk, [page], block * 4096)
            os.fsync(disk)
            self.assert_counted("biolatency", f'biolatency{{dev="{path.name}"}}[count]', 41)


@needs_bpf
@needs_uprobes
@harness.needs("gcc")
class Returns(Probing):
    def returned(self, program, name, *options, words=(), file=None):
        self.ctl("run", "--format=json", f"--output={self.dir}/out",
                 f"--uretprobe={file or program}:{name}", *options, program, *words)
        [channel] = json.loads((self.dir / "out").read_text())["channels"]
        self.dropped = {drop["reason"]: drop["count"] for drop in channel["drops"]}
        self.is_exact = all(key["quality"] == "exact" for key in channel["keys"])
        return {re.sub(r'\w+=|"', "", key["key"]): key["value"] for key in channel["keys"]}

    def setUp(self):
        super().setUp()
        self.program = build("gcc", "returns.c", "-g")

    def test_a_function_of_a_glob_may_jump_to_another(self):
        self.assertEqual(self.returned(self.program, "relay_*"),
                         {"relay_first": 3, "relay_last": 3})
        self.assertEqual((self.dropped, self.is_exact), ({}, True))

    def test_a_glob_leaves_out_a_refused_function_and_marks_the_rest(self):
        program = build("g++", "throws.cpp")
        self.assertEqual(self.returned(program, "*er"),
                         {"thrower": 3, "forwarder": 3, "chooser": 5})
        self.ctl("run", f"--output={self.dir}/out", f"--uretprobe={program}:*er",
                 "--histogram=duration", program)
        table = (self.dir / "out").read_text()
        self.assertEqual(table.count("; partial [1]\n"), 3, table)
        self.assertRegex(table, r"\n\[1\] the glob leaves out 1 function: .*'dispatcher'")

    def test_a_glob_misses_nothing_of_a_function_that_never_returns(self):
        self.assertNotIn("_start", self.returned(self.program, "_*t"))
        self.assertEqual((self.dropped, self.is_exact), ({}, True))

    def test_a_return_has_its_result_and_the_arguments_of_its_entry(self):
        self.assertEqual(self.returned(self.program, "negate", "--by=arg0", "--by=ret"),
                         {"negate{4,-4}": 3})
        self.assertEqual(self.returned(self.program, "tail_call", "--by=digits:string", "--by=arg1",
                                       "--by=ret"), {"tail_call{11,2,3}": 3})
        self.assertEqual(self.returned(self.program, "nothing"), {"nothing": 3})
        self.assertGreaterEqual(self.returned(self.program, "nap", "--amount=duration")["nap"],
                                20 * MILLISECOND)
        self.assertEqual((self.dropped, self.is_exact), ({}, True))

    def test_each_level_of_a_deep_recursion_has_its_own_entry(self):
        self.assertEqual(self.returned(self.program, "descend", "--filter=ret == arg0"),
                         {"descend": 200})
        self.assertEqual((self.dropped, self.is_exact), ({}, True))

    def test_returns_that_the_kernel_will_not_probe_are_marked(self):
        self.assertEqual(self.returned(self.program, "descend_and_jump"), {"descend_and_jump": 64})
        self.assertEqual((self.dropped, self.is_exact), ({"kernel-miss": 36}, False))

    def test_a_call_that_is_jumped_out_of_has_no_return(self):
        self.assertEqual(self.returned(self.program, "escape", "--by=arg0"), {"escape{0}": 1})
        self.assertEqual((self.dropped, self.is_exact), ({"displaced-beginning": 2}, True))

    def test_exceptions_pass_through_a_probed_function(self):
        program = build("g++", "throws.cpp")
        for name, count in ("thrower", 3), ("forwarder", 3), ("chooser", 5):
            self.assertEqual(self.returned(program, name), {name: count})

    def test_a_function_may_throw_or_else_end_by_jumping_to_libc(self):
        for flags in (), ("-fno-plt",), ("-fcf-protection", "-Wl,-z,ibtplt"):
            program = build("g++", "throws.cpp", *flags)
            for name, expected in ("unlocking", {"unlocking{0}": 3}), ("measuring",
                                                                       {"measuring{4}": 6}):
                self.assertEqual(self.returned(program, name, "--by=ret", words=["more"]),
                                 expected)
                self.assertTrue(self.is_exact)

    def test_a_switch_is_no_jump_in_a_program_that_cannot_move(self):
        for level in "-O0", "-O2":
            program = build("g++", "throws.cpp", level, "-fno-pie", "-no-pie")
            self.assertEqual(self.returned(program, "chooser"), {"chooser": 5})

    def test_an_exception_may_pass_through_a_library_of_c(self):
        for flags in (("-Wl,-z,now",), ("-fno-plt",), ("-Wl,-Bsymbolic",),
                      ("-s", "-fno-semantic-interposition", "-Wl,-z,now"), ("-Wl,-z,lazy",)):
            library = build("gcc", "calls-back.c", "-shared", "-fPIC", *flags)
            program = build("g++", "throws-through.cpp", str(library))
            for name in ("apply_by_two_jumps", "apply_and_do_nothing", "apply_after_loop"):
                self.assertEqual(self.returned(program, name, file=library), {name: 2}, flags)
            self.assertEqual(self.is_exact, "-Wl,-z,lazy" not in flags, flags)
            self.assertEqual(self.returned(program, "choose", file=library), {"choose": 4}, flags)
        self.assertIn("exception", self.refused("run", f"--uretprobe={library}:apply", program))

    def test_a_call_that_the_loader_sends_to_another_file_is_marked(self):
        library = build("gcc", "calls-back.c", "-shared", "-fPIC", "-Wl,-z,now")
        program = build("g++", "throws-through.cpp", str(library))
        self.assertEqual(self.returned(program, "apply_by_plt", file=library), {"apply_by_plt": 4})
        self.assertTrue(self.is_exact)
        program = build("g++", "throws-through.cpp", str(library), "-DINTERPOSES")
        self.assertEqual(self.returned(program, "apply_by_plt", file=library), {"apply_by_plt": 0})
        self.assertEqual((self.dropped, self.is_exact), ({"kernel-miss": 8}, False))

    def test_a_call_by_a_table_of_distances_is_no_switch(self):
        self.assertEqual(self.returned(build("gcc", "jumps.c"), "by_distance"), {"by_distance": 4})

    def test_a_switch_that_leads_to_the_start_of_its_function_is_marked(self):
        program = build("gcc", "jumps.c", "-DWITH_SIGNAL_STACK", "-fno-pie", "-no-pie")
        self.assertEqual(self.returned(program, "parse"), {"parse": 4})
        self.assertIn("begins with a loop",
                      self.ctl("run", "--output=-", f"--uprobe={program}:scan", program))

    def test_a_probe_that_counts_nothing_says_what_it_cannot_see(self):
        self.assertIn("cannot see calls that were inlined",
                      self.ctl("run", "--output=-", f"--uprobe={self.program}:negate", "true"))

    def test_a_handler_on_a_higher_stack_may_call_the_function(self):
        program = build("gcc", "jumps.c", "-DWITH_SIGNAL_STACK")
        self.assertEqual(self.returned(program, "interrupted"), {"interrupted": 2})

    def test_a_c_program_that_others_may_unwind_gets_no_trampoline(self):
        library = build("gcc", "calls-back.c", "-shared", "-fPIC")
        for flags, name in ((["-DWITH_DLSYM", "-D_GNU_SOURCE"], "look_up"),
                            (["-Wl,--no-as-needed", str(library)], "by_distance"),
                            (["-Wl,--no-as-needed,-u,__gcc_personality_v0", "-shared-libgcc"],
                             "by_distance")):
            program = build("gcc", "jumps.c", *flags)
            self.assertIn("could crash",
                          self.refused("run", f"--uretprobe={program}:{name}", "true"))
            self.assertEqual(self.returned(program, "increment"), {"increment": 4})

    def test_a_function_that_the_kernel_would_leave_unprobed_is_refused(self):
        program = build("gcc", "jumps.c", "-DWITH_WRITABLE_CODE", "-Wl,--no-warn-rwx-segments")
        self.assertIn("writable", self.refused("run", f"--uprobe={program}:patched", "true"))

    def test_a_function_whose_code_a_process_has_altered_is_marked(self):
        program = build("gcc", "alters-code.c")
        for way in "keeps", "unprotects", "moves":
            process = self.spawn(program, way)
            harness.read_line(process.stdout)
            shown = self.ctl("run", "--output=-", f"--uprobe={program}:work", "true")
            self.assertEqual("the kernel sets no probe there" in shown, way != "keeps", way)
            harness.end(process)

    @harness.needs("clang")
    def test_a_result_that_the_compiler_may_have_left_out_is_marked(self):
        for compiler in "gcc", "clang":
            program = build(compiler, "jumps.c", "-g")
            self.assertEqual(self.returned(program, "used_result", "--by=ret"),
                             {"used_result{0}": 2, "used_result{-5}": 2})
            self.assertTrue(self.is_exact)
            for options in [], ["--filter=ret < 0"]:
                self.returned(program, "unused_result", *options)
                self.assertEqual(self.is_exact, not options, compiler)

    def test_calls_that_return_as_one_are_marked(self):
        self.returned(build("gcc", "jumps.c"), "is_even")
        self.assertFalse(self.is_exact)
        library = build("gcc", "calls-back.c", "-shared", "-fPIC")
        self.returned(build("g++", "throws-through.cpp", str(library)), "is_even", file=library)
        self.assertFalse(self.is_exact)

    def test_a_return_of_a_function_with_an_inlined_beginning_is_marked(self):
        program = build("gcc", "clones.c")
        self.ctl("run", f"--output={self.dir}/out", f"--uretprobe={program}:split", program)
        self.assertIn("the beginning of 'split' is inlined", (self.dir / "out").read_text())

    def test_a_pair_refuses_the_returns_of_another_function(self):
        library = build("gcc", "calls-back.c", "-shared", "-fPIC")
        jumper, other = f"{library}:apply_by_plt", f"{library}:apply"
        for question in ([f"--uretprobe={jumper}", f"--since=uprobe:{other}"],
                         [f"--uprobe={other}", f"--since=uretprobe:{jumper}"]):
            self.assertIn("ends by jumping to another", self.refused("run", *question, "true"))

    def test_a_probe_that_could_crash_its_program_is_refused(self):
        def refusal(program, name):
            return self.refused("run", f"--uretprobe={program}:{name}", "true")

        self.assertIn("exception", refusal(build("g++", "throws.cpp"), "dispatcher"))
        self.assertIn("never returns", refusal(self.program, "_start"))
        self.assertIn("Go program", refusal(build("go", "calls.go", "amd64"), "main.main"))
