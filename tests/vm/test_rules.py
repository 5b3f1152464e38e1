"""Every type of rule, counted by the service in its sandbox, on Debian's kernel."""

import machine
from machine import rule

WORKLOAD = "/opt/bin/workload"
OURS = '$ctx.procname == "workload"'
SERVICE = "/system.slice/work.service"
SPLICE_ARGUMENTS = ["fd_in", "off_in", "fd_out", "off_out", "len", "flags"]
SPLICE_LABELS = 'fd_in="-7",off_in="1",fd_out="-8",off_out="2",len="3",flags="4"'


def splices(key="splices", **options):
    return rule("kernel:syscall:entry", key, name="splice", **options)


def pmu_splices(key="pmu", **options):
    return rule("kernel:pmu", key, name="syscalls:sys_enter_splice", **options)


class UserEvents(machine.GuestTest):
    def test_threads_and_signal_handlers_lose_nothing(self):
        request = {"kind": "user", "name": "app:request"}
        self.load(rule(key="all", **request),
                  rule(key="routes", by=["route"], **request),
                  rule(key="long", filter=f'route == "{"x" * 33}*"', **request),
                  rule(key="sizes", action={"histogram": "size"}, filter='route != "signal"',
                       **request))
        longest, each, signals = map(int, self.sh("workload contend").split())
        self.assertGreater(signals, 0)
        totals = self.totals()
        self.assertEqual({key: value for key, value in totals.items() if ".." not in key
                          and not key[-2:-1].isdigit()}, {
            "all": longest * each + signals,
            "long": (longest - 32) * each,
            "sizes[count]": longest * each,
            "sizes[sum]": longest * (longest + 1) // 2 * each,
            'routes{route="signal"}': signals,
            **{f'routes{{route="{"x" * length}"}}': each for length in range(1, longest + 1)},
        })
        self.assertEqual(totals["sizes[33..64]"], 32 * each)

    def test_run_counts_a_command_for_an_ordinary_user(self):
        table = self.sh("setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=/tmp "
                        "tallyctl run --user='app:*' --output=- -- workload work 7")
        self.assertRegex(table, r"(?m)^app:ping +7$")


class SystemCalls(machine.GuestTest):
    def test_arguments_at_entry_and_exit(self):
        self.load(splices("in", by=SPLICE_ARGUMENTS),
                  rule("kernel:syscall:exit", "out", SPLICE_ARGUMENTS + ["errno"], name="splice"),
                  rule("kernel:syscall:exit", "paths", ["filename", "ret"], name="faccessat",
                       filter='filename == "/no/*file"'))
        self.sh("workload work 5")
        self.assert_exactly({f"in{{{SPLICE_LABELS}}}": 5,
                             f'out{{{SPLICE_LABELS},errno="EBADF"}}': 5,
                             'paths{filename="/no/such/file",ret="-2"}': 5})

    def test_statistics_of_durations(self):
        self.load(*(rule("kernel:syscall:exit", kind, action={kind: "duration"}, name="splice")
                    for kind in ("histogram", "min", "max")))
        self.sh("workload work 50")
        totals = self.totals()
        self.assertEqual(totals["histogram[count]"], 50)
        self.assertTrue(0 < totals["min"] <= totals["histogram[sum]"] / 50 <= totals["max"])

    def test_32_bit_calls_and_execs_between_word_sizes(self):
        self.load(splices("{event_name}", by=SPLICE_ARGUMENTS),
                  rule("kernel:syscall:exit", "left_{event_name}", name="*",
                       filter='$ctx.procname == "narrow"'),
                  rule("kernel:syscall:exit", "back_{event_name}", name="execve", filter=OURS))
        self.sh("narrow")
        self.assert_exactly({f"compat_splice{{{SPLICE_LABELS}}}": 1, "left_execve": 1,
                             "left_compat_splice": 1, "back_compat_execve": 1})

    def test_the_installed_examples_load_and_count(self):
        """A probe on every malloc of the guest would take minutes."""
        self.sh("""cp /usr/share/tally/*.yaml /etc/tally
                   rm /etc/tally/malloc-sizes.yaml
                   tallyctl load /etc/tally
                   workload work 9""")
        self.assertRegex(self.sh("tallyctl show-maps -s failing-syscalls"),
                         r'splice\{procname="workload",errno="EBADF"\} +9\b')
        self.assertEqual(self.totals("syscall-latency")["splice[count]"], 9)


class Metrics(machine.GuestTest):
    """What makes the largest programs, for this kernel's verifier."""

    @staticmethod
    def seeks(key, by=(), **action):
        return rule("kernel:syscall:entry", key, by, action, name="lseek",
                    filter="fd == 9999")

    def test_every_kind_of_metric(self):
        context = ["$ctx.procname", "$ctx.thread", "$ctx.vuid", "$ctx.vgid"]
        labels = '{procname="workload",thread="workload",vuid="0",vgid="0"}'
        self.load(self.seeks("sum", amount="offset"), self.seeks("level", amount=-2),
                  self.seeks("last", set="offset"), self.seeks("most", context, max="offset"),
                  self.seeks("listed", histogram="offset", buckets=[9, 99]),
                  self.seeks("fine", context, histogram="offset"))
        self.sh("workload work 100")
        expected = {"sum": 4950, "level": -200, "last": 99, f"most{labels}": 99,
                    "listed[10..99]": 90, f"fine{labels}[33..64]": 32,
                    f"fine{labels}[sum]": 4950}
        totals = self.totals()
        self.assertEqual({key: totals.get(key) for key in expected}, expected)

    def test_more_series_than_there_is_room_for_add_up(self):
        self.load(self.seeks("seeks", ["offset"]))
        for _ in range(2):
            self.sh("workload work 5000")
            totals = self.totals()
            self.assertEqual(sum(totals.values()), 5000)
            self.assertIn('seeks{overflow="true"}', totals)
            self.assertGreater(len(totals), 4000)
            self.sh("tallyctl clear --keys s")


class Probes(machine.GuestTest):
    def test_a_tracepoint_with_fields(self):
        self.load(rule("kernel:tracepoint", "sent", ["sig", "comm", "$ctx.vuid"],
                       name="signal:signal_generate", filter='comm == "*orkl*"'))
        self.sh("workload work 5")
        self.assert_exactly({'sent{sig="23",comm="workload",vuid="0"}': 5})

    def test_a_kprobe_with_typed_arguments(self):
        self.load(rule("kernel:kprobe", "checks", ["arg0", "arg2"], location="do_faccessat",
                       filter=OURS + " && arg2 == 4 && arg3 == 0"))
        # The dynamic linker asks for /etc/ld.so.preload in the same way.
        self.start_worker()
        self.sh("tallyctl clear s")
        self.work(5)
        self.assert_exactly({'checks{arg0="-100",arg2="4"}': 5})

    def test_a_glob_of_kprobes_with_strings_and_members(self):
        self.load(rule("kernel:kprobe", "{event_name}", ["filename"], location="do_faccess*",
                       filter=OURS + ' && filename == "/no/*"'),
                  rule("kernel:kprobe", "lookups", ["name->name"], location="filename_lookup",
                       filter=OURS + ' && name->name == "/no/*"'))
        self.sh("workload work 5")
        self.assert_exactly({'do_faccessat{filename="/no/such/file"}': 5,
                             'lookups{name="/no/such/file"}': 5})

    def test_a_string_and_a_thread_label_at_a_function(self):
        self.load(rule("kernel:uprobe", "calls", ["arg0:string", "$app.route", "$ctx.exe"],
                       location=f"{WORKLOAD}:labelled"),
                  splices(by=["$app.route", "$ctx.service", "$ctx.cgroup"]))
        self.sh(f"systemd-run --quiet --service-type=oneshot --unit=route {WORKLOAD} route")
        self.assert_exactly({
            f'calls{{arg0="far",route="/pay",exe="{WORKLOAD}"}}': 1,
            'splices{route="/pay",service="route.service",cgroup="/system.slice/route.service"}': 1
        })

    def test_a_kretprobe_with_its_result_and_the_arguments_of_its_entry(self):
        ours = {"location": "do_faccessat", "filter": OURS + " && arg2 == 4"}
        self.load(rule("kernel:kretprobe", "checks", ["arg0", "ret"], **ours),
                  rule("kernel:kretprobe", "ns", action={"amount": "duration"}, **ours))
        self.start_worker()
        self.sh("tallyctl clear s")
        self.work(5)
        totals = self.totals()
        self.assertTrue(5 <= totals.pop("ns") < 5e9)
        self.assertEqual(totals, {'checks{arg0="-100",ret="-2"}': 5})

    def test_returns_that_the_kernel_has_no_room_for_mark_the_series(self):
        self.load(rule("kernel:kretprobe", "waits", location="locks_lock_inode_wait",
                       filter='$ctx.procname == "flock"'))
        self.sh("""exec 9>/run/gate
                   flock 9
                   tallyctl clear s
                   for _ in $(seq 30); do flock --shared /run/gate true 9>&- & done
                   until [ $(grep -c -e '->.*FLOCK' /proc/locks) = 30 ]; do sleep 0.1; done
                   exec 9>&-
                   wait""")
        waits = self.keys()["waits"]
        self.assertEqual((waits["value"] < 30, waits["quality"]), (True, "partial"))
        if "before Linux 6.7" not in waits["note"]:
            self.assertIn("kernel-miss", waits["note"])

    def test_a_function_s_return(self):
        self.load(rule("kernel:uretprobe", "calls", ["arg0", "arg5"], filter="duration > 0",
                       location=f"{WORKLOAD}:probed"))
        self.sh("workload work 5")
        self.assert_exactly({'calls{arg0="-5",arg5="6"}': 5})

    def test_the_return_of_a_library_s_function_that_may_jump_to_an_import(self):
        location = "libc.so.6:reallocarray"
        self.load(rule("kernel:uretprobe", "given", filter="arg2 == 4242 && ret != 0",
                       location=location),
                  rule("kernel:uretprobe", "refused", filter="arg2 == 4242 && ret == 0",
                       location=location))
        self.sh("workload allocate")
        self.assert_exactly({"given": 3, "refused": 2})

    def test_the_return_of_a_function_that_jumps_to_one_with_other_callers(self):
        self.load(rule("kernel:uretprobe", "converted", filter="ret == 4242",
                       location="libc.so.6:atol"))
        self.sh("workload allocate")
        self.assert_exactly({"converted": 5})

    def test_a_pair_from_a_system_call_to_a_tracepoint(self):
        self.load(rule("kernel:tracepoint", "sent", ["begin.fd_in", "sig"], filter="sig == 23",
                       name="signal:signal_generate", since="kernel:syscall:entry:splice",
                       allow_unpaired=True))
        self.sh("workload work 5")
        self.assert_exactly({'sent{fd_in="-7",sig="23"}': 5})

    def test_a_function_with_arguments(self):
        self.load(rule("kernel:uprobe", "calls", [f"arg{i}" for i in range(6)],
                       location=f"{WORKLOAD}:probed"))
        self.sh("workload work 5")
        self.assert_exactly(
            {'calls{arg0="-5",arg1="2",arg2="3",arg3="4",arg4="5",arg5="6"}': 5})

    def test_usdt_operands(self):
        self.load(rule("kernel:uprobe", "steps", ["arg0", "arg1", "arg2"],
                       location=f"sdt:{WORKLOAD}:app:step"))
        self.sh("workload work 5")
        self.assert_exactly({'steps{arg0="-5",arg1="-3",arg2="7"}': 3,
                             'steps{arg0="-5",arg1="-4",arg2="7"}': 2})

    def test_a_file_in_another_mount_namespace(self):
        self.start_worker("/bin/sh -c 'cp /opt/bin/workload /tmp; exec /tmp/workload $0'",
                          "-p PrivateTmp=yes")
        path = f"/proc/{self.main_pid('work')}/root/tmp/workload"
        self.load(rule("kernel:uprobe", "calls", location=f"{path}:probed"))
        self.work(5)
        self.assert_exactly({"calls": 5})


class Stacks(machine.GuestTest):
    def folded(self, key):
        lines = self.sh(f"tallyctl show-maps -s s -f folded --key={key} 2>/dev/null").splitlines()
        return {line.rpartition(" ")[0]: int(line.split()[-1]) for line in lines}

    def test_the_service_names_the_kernel_and_another_users_deleted_program(self):
        self.sh(f"install -D {WORKLOAD} /home/someone/workload")
        self.start_worker("/home/someone/workload", "--uid=nobody -p ExecStartPre="
                          "'+/bin/chmod 666 /run/work.in /run/work.out'")
        self.load(rule("kernel:uprobe", "calls", ["$ctx.ustack"],
                       location="/home/someone/workload:probed"),
                  splices(by=["$ctx.ustack"]),
                  rule("kernel:tracepoint", "sent", ["$ctx.kstack"], name="signal_generate",
                       filter="sig == 23"),
                  rule("kernel:kprobe", "seeks", ["$ctx.kstack"], location="*fdget_pos",
                       filter="arg0 == 9999"))
        self.sh("rm -r /home/someone")
        self.work(3)
        self.sh(f"systemctl restart {machine.SERVICES}")
        self.work(2)
        # The workload has no frame pointers on x86-64, so only these frames are certain.
        caller = "work[^;]*;" if machine.ARCHITECTURE == "amd64" else ""
        for key, ending in [("calls", f"{caller}probed"), ("splices", f"{caller}syscall"),
                            ("sent", r"_sys_kill;.*send_signal\w*"), ("seeks", "fdget_pos")]:
            stacks = self.folded(key)
            self.assertEqual(sum(stacks.values()), 5, f"{key}: {stacks}\n{self.log()}")
            for stack in stacks:
                self.assertRegex(stack, f"{ending}$")

    def test_throttling_marks_the_samples(self):
        limit = "kernel.perf_event_max_sample_rate"
        self.addCleanup(self.sh, f"sysctl {limit}={self.sh(f'sysctl -n {limit}').strip()}")
        self.load(rule("kernel:sample", "k", name="cpu-clock", frequency=500, filter=OURS))
        self.sh(f"sysctl {limit}=1; workload work 500")
        self.assertIn("throttled", self.keys()["k"]["note"])

    def test_a_cpu_is_sampled_each_time_that_it_comes_online(self):
        switch = "/sys/devices/system/cpu/cpu3/online"
        self.addCleanup(self.sh, f"echo 1 >{switch}")
        self.sh(f"echo 0 >{switch}")
        self.load(rule("kernel:sample", "k", ["$ctx.ustack", "$ctx.kstack"], name="cpu-clock",
                       frequency=49, filter=f"{OURS} && $ctx.cpu_id == 3"))

        def is_sampled():
            self.sh("taskset -c 3 workload work 10000")
            return any("do_send_sig_info" in stack for stack in self.folded("k"))

        for state in "1", "0 1":
            self.sh(f"tallyctl clear s; for state in {state}; do echo $state >{switch}; done")
            self.eventually(is_sampled, "samples")
            self.assertIn("a CPU came online", self.sh("tallyctl explain k || true"))


class Scopes(machine.GuestTest):
    def test_a_process(self):
        self.start_worker()
        pid = self.main_pid("work")
        self.load(splices(pid=pid), pmu_splices(pid=pid), pmu_splices("everybody"))
        self.work(5)
        self.sh("workload work 2")
        self.assert_exactly({"splices": 5, "pmu": 5, "everybody": 7})

    def test_a_user_rule_follows_an_orphan_and_sees_a_move_that_is_undone(self):
        self.sh(f"""rm -f /run/go /run/done
                   mkfifo /run/go /run/done
                   systemd-run -q --collect --unit=work-parent -p KillMode=process \\
                       -E TALLY_ATTACH_TIMEOUT_MS=120000 sh -c \\
                       'read _ </run/go
                        (read _ </run/go; {WORKLOAD} work 3; echo >/run/done) &'""")
        self.start_worker()
        self.load(rule("user", "orphans", name="app:ping", pid=self.main_pid("work-parent")),
                  rule("user", "served", name="app:ping", cgroup=SERVICE))
        self.sh("""echo >/run/go
                   while systemctl is-active -q work-parent; do sleep 0.1; done
                   echo >/run/go
                   read </run/done""")
        self.work(2)
        self.assert_exactly({"orphans": 3, "served": 2})
        worker = self.main_pid("work")
        self.sh(f"""kill -STOP {self.main_pid("sessiond")}
                    echo {worker} >/sys/fs/cgroup/cgroup.procs
                    echo {worker} >/sys/fs/cgroup{SERVICE}/cgroup.procs
                    kill -CONT {self.main_pid("sessiond")}""")
        self.assertIn("changed cgroup twice", self.keys()["served"]["note"])

    def test_run_counts_its_command_alone(self):
        table = self.sh("tallyctl run --syscall=splice --pmu=syscalls:sys_enter_splice "
                        "--output=- -- workload work 7")
        self.assertRegex(table, r"(?m)^syscalls:sys_enter_splice +7\b")
        self.assertRegex(table, r"(?m)^\S*splice +7\b")


class Following(machine.GuestTest):
    """A rule may need a moment to catch up, but then it has to own up to what it missed."""

    def assert_follows(self, keys, do_one):
        """Each key is exact or marked, and soon counts all that do_one() does."""
        before = self.keys()
        done = 0

        def catches_up():
            nonlocal done
            earlier = self.totals()
            do_one()
            done += 1
            later = self.totals()
            return all(later.get(key, 0) == earlier.get(key, 0) + 1 for key in keys)

        self.eventually(catches_up, f"{keys} to count")
        self.assertTrue(catches_up())
        after = self.keys()
        for key in keys:
            counted = after[key]["value"] - (before.get(key, {}).get("value") or 0)
            if after[key]["quality"] == "exact":
                self.assertEqual(counted, done, key)
            self.assertLessEqual(counted, done, key)

    def test_a_service_that_starts_later_and_restarts(self):
        self.load(splices(cgroup=SERVICE), pmu_splices(cgroup=SERVICE))
        for _ in range(2):
            self.sh("systemd-run -q -p Type=oneshot --unit=work workload work 2")
            self.sh("workload work 1")
        self.assertEqual(self.totals()["splices"], 4)
        self.start_worker()
        self.assert_follows(["splices", "pmu"], lambda: self.work(1))
        self.sh("systemctl restart work")
        self.assert_follows(["splices", "pmu"], lambda: (self.work(1), self.sh("workload work 3")))

    def test_a_replaced_binary_and_the_process_that_keeps_the_old_one(self):
        self.sh(f"install -D {WORKLOAD} /srv/workload")
        self.load(rule("kernel:uprobe", "calls", location="/srv/workload:probed"))
        self.start_worker("/srv/workload")
        self.sh(f"cp {WORKLOAD} /srv/new; mv /srv/new /srv/workload")
        self.assert_follows(["calls"], lambda: self.sh("/srv/workload work 1"))
        self.assert_follows(["calls"], lambda: self.work(1))

    def test_a_module_that_is_loaded_later_and_again(self):
        self.addCleanup(self.sh, "! mountpoint -q /run/erofs || umount /run/erofs")
        self.load(rule("kernel:tracepoint", "traced", name="erofs:erofs_lookup"),
                  rule("kernel:kprobe", "probed", location="erofs_lookup"),
                  rule("kernel:pmu", "pmu", name="erofs:erofs_lookup"))
        self.sh("mkdir -p /run/erofs; mkfs.erofs --quiet /run/erofs.img /opt/bin")
        for _ in range(2):
            self.sh("modprobe erofs; mount -t erofs -o loop,ro /run/erofs.img /run/erofs")
            self.assert_follows(["traced", "probed", "pmu"],
                                lambda: self.sh("[ ! -e /run/erofs/$SRANDOM ]"))
            # A tracepoint that is counted holds its module.
            self.sh("umount /run/erofs; tallyctl stop s")
            self.eventually(lambda: machine.guest.run("rmmod erofs")[0] == 0, "the module to go")
            self.sh("tallyctl start s")

    def test_a_cpu_that_comes_online_and_returns(self):
        switch = "/sys/devices/system/cpu/cpu3/online"
        self.addCleanup(self.sh, f"echo 1 >{switch}")
        self.sh(f"echo 0 >{switch}")
        self.load(rule("user", "pings", name="app:ping"), splices(), pmu_splices(),
                  rule("kernel:tracepoint", "sent", name="signal_generate", filter="sig == 23"),
                  rule("kernel:uprobe", "calls", location=f"{WORKLOAD}:probed"))
        for state in "1", "0 1":
            self.sh(f"for state in {state}; do echo $state >{switch}; done")
            self.assert_follows(["pings", "splices", "pmu", "sent", "calls"],
                                lambda: self.sh("taskset -c 3 workload work 1"))
