"""The ready rules on Debian's kernel, by the cases that the system tests run too."""

import json

import machine
import ready_rules


class ReadyRules(ready_rules.Cases, machine.GuestTest):
    def setUp(self):
        """`run` has a daemon of its own, so the service needs no tidying, which takes seconds."""
        self.install()

    def shell(self, script):
        """Only the root cgroup can both have processes and give memory to one below it."""
        return machine.guest.run(f"""mkdir -p /run/shelf; cd /run/shelf
                                     echo $$ >/sys/fs/cgroup/cgroup.procs
                                     [ -e /dev/loop0 ] || modprobe loop
                                     {script}""")

    def log(self):
        return ""

    def test_the_kprobe_lines_for_bcc_s_tools_run(self):
        if not self.sh("uname -r").startswith("6.1."):
            self.skipTest("they name functions as Linux 6.1 does")
        self.sh("modprobe md_mod")
        self.check_lines(list(filter(ready_rules.needs_kprobes, ready_rules.bcc_lines())))

    def test_the_service_can_run_the_rules_that_probe(self):
        listing = self.sh("tallyctl list-rules --format=json listen-overflows malloc-sizes")
        self.assertEqual([rule["reason"] for rule in json.loads(listing)["rules"]], [None, None])
