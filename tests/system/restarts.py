"""A base for tests that kill and restart the daemons."""

import contextlib
import os
import signal
import sys
import time

import features
import harness

PER_PID = "--buffer-ownership=process"

# For each line "N FD", closes that descriptor, which is not open, N times.
CALLER = """\
import os, sys
for line in sys.stdin:
    count, fd = map(int, line.split())
    for _ in range(count):
        try:
            os.close(fd)
        except OSError:
            pass
    print("done", flush=True)
"""


class RestartTest(harness.TallyTest):
    """A consumer outlives its session daemon, so this keeps track of it, and ends it."""

    def setUp(self):
        self.consumer = None
        self._consumers = {}
        super().setUp()
        self.statedir = self.dir / "state"

    def _end_processes(self):
        try:
            super()._end_processes()
        finally:
            for pidfd in self._consumers.values():
                self._kill(pidfd)
                os.close(pidfd)

    @staticmethod
    def _kill(pidfd):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        harness.wait_readable(pidfd, "the consumer to die")

    def _follow_consumer(self):
        for pid in harness.children_of(self.daemon.pid):
            if pid not in self._consumers:
                self._consumers[pid] = os.pidfd_open(pid)
                self.consumer = pid
        return self.consumer

    def start_daemon(self, *options, **popen_options):
        super().start_daemon(*options, **popen_options)
        self._follow_consumer()

    def log(self):
        return self.daemon.log.read_text(**harness.TEXT)

    def kill_daemon(self):
        killed, self.daemon = self.daemon, None
        harness.end(killed)

    def end_consumer(self):
        self._kill(self._consumers[self.consumer])

    def await_consumer(self):
        """Returns once the next one has everything."""
        killed = self.consumer
        self.eventually(lambda: self._follow_consumer() != killed)
        self.ctl("export-maps", "--session=s")

    def kill_consumer(self):
        self.end_consumer()
        self.await_consumer()

    def kill_both(self):
        self.kill_daemon()
        self.end_consumer()

    def restart(self):
        self.kill_daemon()
        self.start_daemon()

    @contextlib.contextmanager
    def daemon_killed(self):
        self.kill_daemon()
        yield
        self.start_daemon()

    def reboot(self):
        self.kill_both()
        for path in self.rundir.iterdir():
            path.unlink()
        self.start_daemon()

    def add_value(self, key, amount):
        self.ctl("add-value", "--session=s", "--channel=c", f"--key={key}", f"--amount={amount}")

    def launch_caller(self):
        caller = harness.Workload(self.spawn(sys.executable, "-c", CALLER))
        caller.do(0, 0)
        return caller

    def count_calls(self, caller, key, *options):
        """Counts its calls in the kernel channel "k"."""
        self.ctl("add-trigger", f"--name={key}", "--condition=event-rule-matches",
                 "--type=kernel:syscall:entry", "--name=close", f"--pid={caller.pid}",
                 "--action=incr-map-value", "--session=s", "--channel=k", f"--key={key}", *options)

    def own_drops(self, channel="c"):
        """Without the kernel's misses, which are of the whole machine whatever the scope."""
        drops = self.drops(channel)
        drops.pop("kernel-miss", None)
        return drops

    def free_pid_of(self, workload):
        """Kills it. The kernel gives a process's start in clock ticks, so this waits one out."""
        features.require(features.chosen_pids)
        workload.kill()
        time.sleep(1 / os.sysconf("SC_CLK_TCK"))

    def configuration(self):
        return self.ctl("list", "--format=json"), self.ctl("list-triggers", "--format=json")
