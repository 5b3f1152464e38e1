"""The package that TALLY_TEST_PACKAGE names, installed by dpkg under a real systemd."""

import os

import sandbox
from sandbox import SERVICES, SOCKETS

PROGRAM = """
#include <stdio.h>
#include <tally/event.h>

int main(void)
{
    for (int byte = 0; byte != EOF; byte = getchar()) {
        TALLY_EVENT(app, ping);
        puts("done");
        fflush(stdout);
    }
}
"""


class Package(sandbox.SandboxTest):
    def install(self):
        self.execute("dpkg", "--install", os.environ["TALLY_TEST_PACKAGE"])

    def setUp(self):
        super().setUp()
        # The sandbox's manager is a user's, and would take no unit for enabled.
        self.env["SYSTEMCTL_INSTALL_CLIENT_SIDE"] = "1"
        self.install()
        self.addCleanup(self.execute, "dpkg", "--purge", "tally")

    def test_installing_starts_the_daemons_and_not_the_exporter(self):
        states = self.systemctl("is-active", *SERVICES, *SOCKETS, "tally-serve.service")
        self.assertEqual(states.split(), ["active"] * 4 + ["inactive"])

    def test_an_upgrade_replaces_both_daemons_and_keeps_totals(self):
        self.execute("cc", "-o", self.dir / "pings", "-xc", "-", "-ltally", input=PROGRAM)
        self.count_pings()
        program = self.launch(program=self.dir / "pings")
        program.wait()
        before = self.pids()
        self.install()
        self.assertFalse({"0", *before} & set(self.pids()))
        program.do()
        self.assertEqual(self.totals(), {"pings": 3})

    def test_an_upgrade_leaves_the_consumer_if_the_session_daemon_does_not_come_back(self):
        consumer = self.show("tally-consumerd.service", "MainPID")
        self.write("/etc/default/tally-sessiond", "TALLY_SESSIOND_ARGUMENTS=--cpu-count=0\n")
        self.install()
        self.assertEqual(self.pids(), ["0", consumer])

    def test_purging_stops_everything_and_leaves_no_state(self):
        self.execute("dpkg", "--purge", "tally")
        self.assertEqual(self.pids(), ["0", "0"])
        self.assertFalse(self.inside("/run/tally").exists())
        self.assertFalse(self.inside("/var/lib/tally").exists())
