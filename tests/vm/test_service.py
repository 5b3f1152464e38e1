"""The service and its package, under systemd as PID 1."""

import machine
from machine import SERVICES, SOCKETS, rule

RULES = [
    rule("user", "pings", name="app:ping"),
    rule("kernel:syscall:exit", "splices", ["errno"], name="splice"),
    rule("kernel:kprobe", "sent", location="do_send_sig_info", filter="arg0 == 23"),
    rule("kernel:pmu", "pmu", name="syscalls:sys_enter_splice"),
]


def each(count):
    return dict.fromkeys(["pings", 'splices{errno="EBADF"}', "sent", "pmu"], count)


class Service(machine.GuestTest):
    def begin(self):
        self.load(*RULES)
        self.start_worker()
        self.work(3)

    def test_both_daemons_run_confined(self):
        for unit, capabilities in zip(SERVICES.split(), (0, 0xc000280004)):
            status = dict(line.split(":", 1) for line in
                          self.sh(f"cat /proc/{self.main_pid(unit)}/status").splitlines())
            self.assertEqual(status["Uid"].split()[0], self.sh("id -u tally"))
            self.assertEqual(int(status["CapEff"], 16), capabilities)
            self.assertEqual((int(status["NoNewPrivs"]), int(status["Seccomp"])), (1, 2))

    def test_restarts_lose_nothing(self):
        self.begin()
        for units in *SERVICES.split(), SERVICES:
            self.sh(f"systemctl restart {units}")
            self.work(1)
        self.assert_exactly(each(6))

    def test_systemd_replaces_a_killed_daemon(self):
        self.begin()
        for unit in SERVICES.split():
            killed = self.main_pid(unit)
            self.sh(f"kill -KILL {killed}")
            self.work(1)
            self.eventually(lambda: self.main_pid(unit) not in (0, killed), "a new daemon")
            self.sh(f"systemctl start {unit}; tallyctl show-maps -s s")
        self.assert_exactly(each(5))

    def test_a_reload_applies_the_files_and_keeps_the_totals(self):
        self.begin()
        self.write_rules(*RULES, rule("user", "added", name="app:ping"))
        self.sh("systemctl reload sessiond")
        self.work(1)
        self.assert_exactly({**each(4), "added": 1})

    def test_counting_goes_on_while_the_session_daemon_is_stopped(self):
        self.begin()
        self.sh("systemctl stop sessiond")
        self.work(1)
        self.assert_exactly(each(4))

    def test_stopping_altogether_keeps_the_totals(self):
        self.begin()
        self.sh(f"systemctl stop {SOCKETS}; ! pgrep tally-")
        self.sh("systemctl start sessiond")
        self.assertEqual(self.totals(), each(3))

    def test_stopping_one_after_the_other_keeps_the_totals(self):
        self.begin()
        self.sh("systemctl stop sessiond; systemctl stop tally-consumerd; systemctl start sessiond")
        self.assertEqual(self.totals(), each(3))

    def test_the_exporter_serves_the_totals(self):
        self.begin()
        self.addCleanup(self.sh, "systemctl stop tally-serve")
        self.sh("systemctl start tally-serve")
        scrape = "busybox wget -q -O - http://127.0.0.1:9825/metrics"
        self.eventually(lambda: machine.guest.run(scrape)[0] == 0, "the exporter")
        self.assertRegex(self.sh(scrape), r"(?m)^tally_pings_total\{.*\} 3$")

    def test_a_reboot_loads_the_rules_and_waits_for_a_service(self):
        self.begin()
        self.write_rules(*RULES, rule("kernel:syscall:entry", "later", name="splice",
                                      cgroup="/system.slice/work.service"))
        machine.guest.reboot()
        self.assertEqual(self.sh("systemctl is-system-running --wait"), "running")
        self.sh(f"systemctl is-active {SERVICES}")
        self.start_worker()
        self.work(2)
        self.sh("workload work 1")
        self.assertEqual(self.totals(), {**each(3), "later": 2})


@machine.needs_package
class Package(machine.GuestTest):
    def test_an_upgrade_from_the_last_release_keeps_the_totals(self):
        self.sh("dpkg --purge tally; dpkg --install /opt/release.deb")
        self.load(*RULES)
        self.start_worker("released-workload")
        self.work(3)
        before = set(map(self.main_pid, SERVICES.split()))
        # CHANGELOG.md's step for programs that are not rebuilt yet.
        self.sh("mkdir /run/kept; cp /usr/lib/*/libtally.so.0 /run/kept")
        self.sh("dpkg --install /opt/tally.deb")
        self.assertFalse({0, *before} & set(map(self.main_pid, SERVICES.split())))
        self.work(1)
        self.sh("workload work 1; LD_LIBRARY_PATH=/run/kept released-workload work 1")
        self.assert_exactly(each(6))
        self.assertEqual(self.sh(f"dpkg --verify tally; systemctl is-enabled {SOCKETS} sessiond")
                         .split(), ["enabled"] * 3)

    def test_removal_stops_everything_and_a_purge_leaves_no_state(self):
        self.load(*RULES)
        self.sh("systemctl start tally-serve; dpkg --remove tally")
        self.assertEqual(self.sh("pgrep -l tally || true"), "")
        self.sh("[ -s /var/lib/tally/configuration.journal ]; dpkg --purge tally")
        self.assertEqual(self.sh("find /etc /run /var/lib -name 'tally*' -o -name 'sessiond*'"),
                         "/etc/tally")
