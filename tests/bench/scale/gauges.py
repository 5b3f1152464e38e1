"""Times commands, and looks at the daemons from outside."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

import harness
from rig import Rig

TALLYCTL = str(harness.BUILD / "ctl/tallyctl")


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def time_ctl(rig: Rig, *arguments: str) -> tuple[float, str]:
    """(milliseconds, output) of tallyctl. subprocess would add much of what a command takes."""
    with open(os.memfd_create("output"), "w+") as output, open(os.devnull, "w") as null:
        actions = [(os.POSIX_SPAWN_DUP2, output.fileno(), 1),
                   (os.POSIX_SPAWN_DUP2, null.fileno(), 2)]
        start = time.perf_counter()
        pid = os.posix_spawn(TALLYCTL, ["tallyctl", *arguments], rig.env, file_actions=actions)
        _, status = os.waitpid(pid, 0)
        elapsed = (time.perf_counter() - start) * 1000
        if status:
            raise RuntimeError(f"tallyctl {' '.join(arguments[:4])}: wait status {status:#x}")
        output.seek(0)
        return elapsed, output.read()


def shown_totals(table: str) -> dict[str, int]:
    """What show-maps printed. A line about drops comes out as a key that nobody expects."""
    totals = {key: int(value) for key, value in re.findall(r"^(\S+) +(\d+)$", table, re.MULTILINE)}
    return totals | dict.fromkeys(re.findall(r"^Dropped.*", table, re.MULTILINE), 0)


def daemons_of(rig: Rig) -> list[int]:
    return [rig.daemon.pid, rig.consumer_pid()]


def cpu_milliseconds(pids: list[int]) -> float:
    """Of all their threads, by the scheduler's own count."""
    files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e6


def private_mebibytes(pids: list[int]) -> float:
    """Heap, stacks and page tables. The segments are the applications'."""
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return sum(int(size) for text in texts
               for size in re.findall(r"^(?:RssAnon|VmPTE):\s*(\d+)", text, re.MULTILINE)) / 1024
