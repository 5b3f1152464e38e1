"""Tests that run inside a throwaway machine with a real systemd; see sandbox-init.sh."""

import json
import os
import shutil
import subprocess
import time
import unittest
from pathlib import Path

import cgroups
import features
import harness

SERVICES = ["sessiond.service", "tally-consumerd.service"]
SOCKETS = ["sessiond.socket", "tally-consumerd.socket"]
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin", "LC_ALL": "C.UTF-8"}


def check_requirements():
    if os.geteuid() != 0:
        raise unittest.SkipTest("needs root")
    for program in ("/lib/systemd/systemd", "ip", "nsenter", "unshare"):
        if not shutil.which(program, path=ENVIRONMENT["PATH"]):
            raise unittest.SkipTest(f"needs {program}")
    if "overlay" not in Path("/proc/filesystems").read_text():
        raise unittest.SkipTest("needs overlayfs")
    features.require(features.pid_namespaces, features.network_namespaces,
                     features.joining_namespaces)


class SandboxTest(harness.TallyTest):
    """A class shares one sandbox, and everything that its tests run is run in there."""

    daemon_options = None

    @classmethod
    def setUpClass(cls):
        check_requirements()
        cgroup = cls.enterClassContext(cgroups.temporary())
        outer = subprocess.Popen([Path(__file__).with_name("sandbox-init.sh"), cgroup],
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT)
        cls.addClassCleanup(outer.communicate, timeout=harness.PATIENCE)
        if harness.read_line(outer.stdout, "systemd") != "ready\n":
            raise AssertionError("the sandbox did not start")
        [init] = harness.children_of(outer.pid)
        cls.enter = ["nsenter", f"--target={init}", "--all"]
        cls.root = Path(f"/proc/{init}/root")

    @classmethod
    def prepare(cls, *argv):
        """Runs a program for the whole class."""
        result = subprocess.run([*cls.enter, *argv], env=ENVIRONMENT, capture_output=True,
                                **harness.TEXT)
        if result.returncode:
            raise AssertionError(f"{argv} failed:\n{result.stdout}{result.stderr}")

    def setUp(self):
        super().setUp()
        self.began_at = time.clock_gettime_ns(time.CLOCK_REALTIME) // 1000
        del self.env["TALLY_RUNDIR"], self.env["TALLY_STATEDIR"]
        self.env["PATH"] = f"{ENVIRONMENT['PATH']}:{harness.PROGRAM_FOLDERS[-1]}"

    def execute(self, *argv, **options):
        return super().execute(*self.enter, *argv, **options)

    def spawn(self, *argv, **options):
        return super().spawn(*self.enter, *argv, **options)

    def inside(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, text):
        """A file in the sandbox, until the test ends."""
        file = self.inside(path)
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        self.addCleanup(file.unlink, missing_ok=True)

    def systemctl(self, *arguments, **options):
        return self.execute("systemctl", *arguments, **options).stdout.strip()

    def show(self, unit, name):
        return self.systemctl("show", "--value", f"--property={name}", unit)

    def pids(self):
        return [self.show(unit, "MainPID") for unit in SERVICES]

    def wait_for_successor(self, unit, pid):
        self.eventually(lambda: self.show(unit, "MainPID") not in (pid, "0") and
                        self.show(unit, "SubState"), "running")

    def wait_for_log(self, program, text):
        """The priority of the last line in which @program logged @text during this test."""
        def matches():
            output = self.execute("journalctl", "--output=json", f"--identifier={program}").stdout
            return [entry for entry in map(json.loads, output.splitlines())
                    if int(entry["__REALTIME_TIMESTAMP"]) >= self.began_at
                    and text in entry["MESSAGE"]]

        self.eventually(lambda: bool(matches()))
        return int(matches()[-1]["PRIORITY"])
