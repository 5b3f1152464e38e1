"""A private LTTng session daemon that records bench:recorded."""

import contextlib
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import harness
from isolation import private_mounts
from rig import Unavailable, require

SYSTEM_RUNDIR = Path("/var/run/lttng")


@contextlib.contextmanager
def removing_wait_pages():
    """LTTng leaves these behind."""
    def pages():
        return {page for page in Path("/dev/shm").glob("lttng-ust-wait-*")
                if page.stat().st_uid == os.geteuid()}

    before = pages()
    try:
        yield
    finally:
        for page in pages() - before:
            page.unlink()


def apart_from_the_system():
    """Root's daemon ignores LTTNG_HOME, and every application also looks for root's daemon."""
    if os.geteuid() == 0:
        return private_mounts({"/var/run": "tmpfs", "/dev/shm": "tmpfs"})
    if SYSTEM_RUNDIR.exists():
        raise Unavailable("this machine has an lttng-sessiond, which only root can keep apart")
    return removing_wait_pages()


@contextlib.contextmanager
def session_daemon(rig):
    # It sends SIGUSR1 once it serves.
    previous = signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    daemon = rig.spawn("lttng-sessiond", "--no-kernel", "--sig-parent", "--quiet")
    try:
        if not signal.sigtimedwait([signal.SIGUSR1], harness.PATIENCE):
            raise Unavailable(f"lttng-sessiond did not start: {daemon.log.read_text()}")
        yield
    finally:
        daemon.terminate()
        harness.wait_for_exit(daemon.pid)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
        signal.signal(signal.SIGUSR1, previous)


class Recording:
    def __init__(self, rig):
        self.rig = rig
        self.trace = rig.dir / "trace"
        self.lttng("create", "bench", f"--output={self.trace}")
        # Room enough not to discard, which would be faster than recording.
        self.lttng("enable-channel", "--userspace", "--subbuf-size=4M", "--num-subbuf=8", "events")
        self.lttng("enable-event", "--userspace", "--channel=events", "bench:recorded")
        self.lttng("start")

    def lttng(self, *arguments):
        return self.rig.execute("lttng", "--no-sessiond", *arguments).stdout

    def finish(self):
        """How many events were (recorded, discarded)."""
        self.lttng("stop")
        discarded = re.search(r"Discarded events: +(\d+)", self.lttng("list", "bench"))
        self.lttng("destroy")
        counts = self.rig.execute("babeltrace2", self.trace, "--component=sink.utils.counter",
                                  "--params=step=+0", timeout=None).stdout
        return int(re.search(r"(\d+) Event message", counts)[1]), int(discarded[1])


@contextlib.contextmanager
def recording(rig):
    require("lttng", "lttng-sessiond", "babeltrace2")
    # ./dev bench only unpacks the package, so the consumer may not be where the daemon expects it.
    prefix = Path(shutil.which("lttng-sessiond")).resolve().parents[1]
    for consumer in prefix.glob("lib/*/lttng/libexec/lttng-consumerd"):
        rig.env[f"LTTNG_CONSUMERD{sys.maxsize.bit_length() + 1}_BIN"] = str(consumer)
    rig.env["LTTNG_HOME"] = str(rig.make_folder("lttng"))
    with apart_from_the_system(), session_daemon(rig):
        yield Recording(rig)
