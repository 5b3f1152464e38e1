"""What counting adds to a system call, against perf stat and bpftrace."""

import re
import time
from functools import partial

from isolation import private_mounts
from rig import PROGRAMS, Rig, Unavailable, check_total, interleave, require
from table import Table

CALLS = 200_000
COMMAND = [str(PROGRAMS / "syscalls"), str(CALLS)]
TRACEPOINT = "syscalls:sys_enter_getppid"
TALLY = ["tallyctl", "run", "--format=csv", "--output=-"]
TALLY_COUNT = r',kernel,"getppid",(\d+),'

# {title: (the command, a pattern for the count that it prints)}. Each counts only its child.
COUNTERS = {
    "perf stat": (["perf", "stat", "-x,", "-e", TRACEPOINT, "--", *COMMAND],
                  rf"(\d+),,{TRACEPOINT}"),
    "bpftrace": (["bpftrace", "-e", f"tracepoint:{TRACEPOINT} /pid == cpid/ {{ @ = count(); }}",
                  "-c", " ".join(COMMAND)], r"@: (\d+)"),
    "Tally": ([*TALLY, "--syscall=getppid", "--", *COMMAND], TALLY_COUNT),
    "Tally, counting every kind of call": ([*TALLY, "--syscall=*", "--", *COMMAND], TALLY_COUNT),
}


def run(rig, command):
    result = rig.execute(*command, status=None)
    if result.returncode != 0:
        reason = result.stderr.strip().partition("\n")[0]
        raise Unavailable(f"{command[0]} failed: {reason}")
    return result.stdout + result.stderr


def nanoseconds_per_call(rig, command, count_pattern=None):
    output = run(rig, command)
    if count_pattern:
        check_total(command[0], re.findall(count_pattern, output), [str(CALLS)])
    return float(re.search(r"nanoseconds (\S+)", output)[1])


def milliseconds_to_run(rig, command):
    start = time.perf_counter()
    run(rig, command)
    return (time.perf_counter() - start) * 1000


def compare(rig, rounds, measure_one, candidates):
    """({title: median}, {title: why it is missing}). A trial run finds out what works."""
    works, missing = {}, {}
    for title, arguments in candidates.items():
        try:
            if arguments[0][0] in ("perf", "bpftrace"):
                require(arguments[0][0])
            measure_one(rig, *arguments)
            works[title] = partial(measure_one, rig, *arguments)
        except Unavailable as reason:
            missing[title] = reason
    return interleave(rounds, works) if works else {}, missing


def measure_calls(rig, rounds):
    times, missing = compare(rig, rounds, nanoseconds_per_call, {"bare": [COMMAND], **COUNTERS})
    added = {title: times[title] - times["bare"] for title in times}
    table = Table("getppid(), in ns", "median", "added")
    table.row("Not counted", times["bare"])
    for title in COUNTERS:
        if title in missing:
            table.skip(title, missing[title])
            continue
        targets = {"must": 1, "aim": 0.6} if title.startswith("Tally") else {}
        ratio = added[title] / added["perf stat"] if "perf stat" in added else None
        table.row(title, times[title], added[title], judged=ratio, **(targets if ratio else {}))
    table.note("ratio = added over perf stat's")


def measure_runs(rig, rounds):
    commands = [["perf", "stat", "-e", "raw_syscalls:sys_enter", "--", "true"],
                ["bpftrace", "-e", "t:raw_syscalls:sys_enter /pid == cpid/ { @[args->id]++; }",
                 "-c", "/bin/true"],
                ["tallyctl", "run", "--syscall=*", "--", "true"]]
    titles = ["perf stat, one total", "bpftrace, by number", "tallyctl run --syscall='*' -- true"]
    times, missing = compare(rig, rounds, milliseconds_to_run,
                             {title: [command] for title, command in zip(titles, commands)})
    table = Table("Count the system calls of `true`, in ms", judged="median")
    for title in titles:
        if title in missing:
            table.skip(title, missing[title])
        else:
            table.row(title, judged=times[title])


def measure(options):
    with private_mounts({"/sys/kernel/tracing": "tracefs"}), Rig(daemon_options=None) as rig:
        measure_calls(rig, 1 if options.quick else 7)
        measure_runs(rig, 1 if options.quick else 5)
