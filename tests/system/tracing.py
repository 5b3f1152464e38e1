"""A base for tests of the rules that BPF programs count, on the real kernel."""

import os
import platform
import unittest
from pathlib import Path

import harness
from restarts import RestartTest

WORKLOAD = harness.PROGRAM_FOLDERS[-1] / "workload"
FUNCTION = f"{WORKLOAD}:probed_function"
PMUS = Path("/sys/bus/event_source/devices")

needs_uprobes = unittest.skipUnless((PMUS / "uprobe").exists(), "the kernel has no uprobes")


def bpf_objects(pid):
    """How many BPF links, programs and maps a process has open."""
    return sum("bpf" in target for target in harness.held_open(pid).values())


def links_of(pid):
    return sum("bpf_link" in target.replace("-", "_") for target in harness.held_open(pid).values())


def missing_feature():
    status = Path("/proc/self/status").read_text()
    cap_sys_admin = 21
    if os.geteuid() != 0 or not int(status.split("CapEff:")[1].split()[0], 16) >> cap_sys_admin & 1:
        return "needs root, with CAP_SYS_ADMIN"
    if Path("/proc/self/uid_map").read_text().split() != ["0", "0", "4294967295"]:
        return "needs the initial user namespace"
    if platform.machine() != "x86_64":
        return "needs x86-64"
    if not Path("/sys/kernel/btf/vmlinux").exists():
        return "the kernel has no BTF"
    if "tracefs" not in Path("/proc/filesystems").read_text():
        return "the kernel has no tracefs"
    return None


needs_bpf = unittest.skipIf(missing_feature(), missing_feature())


@needs_bpf
class TracingTest(RestartTest):
    """self.start() makes the kernel channel "c" of the session "s", and self.app, a workload."""

    def start(self, *channel_options):
        self.app = self.launch()
        self.ctl("create", "s")
        self.kernel_channel("c", *channel_options)
        self.ctl("start", "s")

    def kernel_channel(self, name, *options):
        self.ctl("add-map-channel", "--session=s", "--type=kernel", *options, name)

    def trigger(self, key, *action, event="lseek", kind="syscall:entry", rule=(), scope=None,
                name=None, channel="c"):
        """add-trigger's words. Unless @scope has other options, it counts self.app alone."""
        return ["add-trigger", *([f"--name={name}"] if name else []),
                "--condition=event-rule-matches", f"--type=kernel:{kind}",
                f"--location={event}" if kind.endswith("probe") else f"--name={event}", *rule,
                *([f"--pid={self.app.pid}"] if scope is None else scope),
                "--action=incr-map-value", "--session=s", "--type=kernel", f"--channel={channel}",
                f"--key={key}", *action]

    def trace(self, *arguments, **options):
        """Adds that trigger, and returns its warnings."""
        return self.execute("tallyctl", *self.trigger(*arguments, **options)).stderr

    def counted(self, channel="c"):
        return {key: value for key, value in self.totals(channel).items() if value}

    def own_drops(self):
        """Without the kernel's misses, which are of the whole machine whatever the scope."""
        return {reason: count for reason, count in self.drops().items() if reason != "kernel-miss"}

    def assert_refused(self, cause, *arguments, **options):
        self.assertRegex(self.refused(*self.trigger(*arguments, **options)), cause)
        self.assertNotIn("incr-map-value", self.ctl("list-triggers"))
        self.assertEqual((bpf_objects(self.consumer), self.totals()), (0, {}))
