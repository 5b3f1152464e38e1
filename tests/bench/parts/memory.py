"""The memory of a process with five live keys, three of them from a field, on two CPUs."""

import os
import re
from pathlib import Path
from statistics import mean

import harness
from rig import PROGRAMS, Rig
from table import Table

ROUTES = ["/", "/cart", "/checkout"]
# The quota goes by what a segment could come to hold.
UNLIMITED = [f"--limit={scope}.shared-memory=1024T" for scope in ("admin", "total")]


def kibibytes(pid, file, field):
    text = Path(f"/proc/{pid}/{file}").read_text()
    return int(re.search(rf"^{field}:\s*(\d+) kB", text, re.MULTILINE)[1])


def anonymous(pid):
    """Heap, stack and the written pages of files. The other pages of files are shared by all."""
    return kibibytes(pid, "smaps_rollup", "Anonymous")


def page_tables(pid):
    return kibibytes(pid, "status", "VmPTE")


def segments(daemon):
    """The pages that exist in the segments, whoever has touched them."""
    files = [os.stat(f"/proc/{daemon}/fd/{fd}") for fd, target in harness.held_open(daemon).items()
             if target.startswith("/memfd:")]
    return sum({file.st_ino: file.st_blocks for file in files}.values()) / 2


def start_twins(rig, twin, count):
    twins = [rig.spawn(PROGRAMS / f"twin-{twin}", "stay") for _ in range(count)]
    for process in twins:
        harness.read_line(process.stdout)
    return [process.pid for process in twins]


def check_twins(rig, count):
    rig.check_totals({"accepted": 6 * count, "closed": 6 * count,
                      **{f'request{{route="{route}"}}': 2 * count for route in ROUTES}})


def measure_one(rig, count, channel_options):
    """KiB for each process: (private, page tables, segment, the daemons')"""
    def in_daemons():
        return sum(anonymous(pid) + page_tables(pid) for pid in daemons)

    rig.session("--buffer-ownership=process", *channel_options)
    rig.count("accepted", "twin:accepted")
    rig.count("closed", "twin:closed")
    rig.count("request", "twin:request", "--by=route")
    # What the daemons spend on the first process and the first read, they spend only once.
    start_twins(rig, "linked", 1)
    check_twins(rig, 1)
    daemons = [rig.daemon.pid, rig.consumer_pid()]
    daemons_before, segments_before = in_daemons(), segments(rig.daemon.pid)
    linked, unlinked = (start_twins(rig, twin, count) for twin in ("linked", "unlinked"))
    check_twins(rig, 1 + count)
    return (*(float(mean(map(size, linked)) - mean(map(size, unlinked)))
              for size in (anonymous, page_tables)),
            (segments(rig.daemon.pid) - segments_before) / count,
            (in_daemons() - daemons_before) / count)


def measure(options):
    table = Table("Memory per process, in KiB", "daemons", "private", "tables", "segment",
                  judged="process")
    for cpus, daemon_options in ("this machine's", []), ("256", ["--cpu-count=256"]):
        for keys, channel_options in ("4,096", []), ("2^26", [f"--max-key-count={2 ** 26}"]):
            with Rig([*UNLIMITED, *daemon_options]) as rig:
                *own, daemons = measure_one(rig, 20 if options.quick else 100, channel_options)
            table.row(f"Room for {keys} keys, {cpus} CPUs", daemons, *own, judged=sum(own),
                      must=64, aim=24)
    table.note("process = private pages and page tables beyond an unlinked twin's + its segment")
