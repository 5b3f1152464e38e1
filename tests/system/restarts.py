"""A base for tests that kill and restart the daemons."""

import contextlib
import os
import signal

import harness

PER_PID = "--buffer-ownership=process"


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

    def kill_consumer(self):
        """Returns once a new one has everything, unless there is no daemon to start one."""
        killed = self.consumer
        self._kill(self._consumers[killed])
        if self.daemon:
            self.eventually(lambda: self._follow_consumer() != killed)
            self.ctl("export-maps", "--session=s")

    def kill_both(self):
        self.kill_daemon()
        self.kill_consumer()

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

    def configuration(self):
        return self.ctl("list", "--format=json"), self.ctl("list-triggers", "--format=json")
