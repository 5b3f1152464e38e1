"""Private daemons with many processes, keys or triggers, and what each has to count."""

import contextlib
import json
import resource
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

import harness
from rig import Rig, check_total

from .gauges import shown_totals, time_ctl

PROGRAMS = harness.BUILD / "tests/bench/scale"
ACTIONS_PER_TRIGGER = 1024
# Processes with many keys keep the CPUs from those that still wait to attach.
BUSY_WAVE = 4


@dataclass
class Scene:
    rig: Rig
    expected: dict[str, int]

    def show(self) -> float:
        """The milliseconds that show-maps takes, once its totals are found right."""
        elapsed, table = time_ctl(self.rig, "show-maps", "--session=s")
        found = shown_totals(table)
        wrong = sorted(found.items() ^ self.expected.items())
        check_total("the rows of show-maps that differ", wrong[:8], [])
        return elapsed

    def time(self, *arguments: str) -> float:
        return time_ctl(self.rig, *arguments)[0]


def most_processes(wanted: int) -> int:
    """A process takes two descriptors in each daemon, and one more while it attaches."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return min(wanted, (hard_limit - 2000) // 2000 * 1000)


@contextlib.contextmanager
def session(keys: int, cpus: int | None = None) -> Iterator[Rig]:
    with Rig([f"--cpu-count={cpus}"] if cpus else []) as rig:
        rig.session("--buffer-ownership=process", f"--max-key-count={keys}")
        yield rig


@contextlib.contextmanager
def crowd(rig: Rig, processes: int, wave: int, keys: int) -> Iterator[None]:
    process = rig.spawn(PROGRAMS / "crowd", processes, wave, keys)
    try:
        check_total("the crowd", process.stdout.readline(), "counted\n")
        yield
    finally:
        process.stdin.close()
        process.wait()


@contextlib.contextmanager
def pinging(processes: int, cpus: int | None = None) -> Iterator[Scene]:
    """Processes that have started a thousand at once, and have one key."""
    with session(4096, cpus) as rig:
        rig.count("pings", "crowd:ping")
        with crowd(rig, processes, 1000, 0):
            yield Scene(rig, {"pings": processes} if processes else {})


@contextlib.contextmanager
def with_field_keys(processes: int, keys: int, cpus: int | None = None) -> Iterator[Scene]:
    with session(keys, cpus) as rig:
        rig.count("key", "crowd:key", "--by=number")
        with crowd(rig, processes, BUSY_WAVE, keys):
            yield Scene(rig, {f'key{{number="{key}"}}': processes for key in range(keys)})


@contextlib.contextmanager
def with_fixed_keys(processes: int, keys: int, cpus: int | None = None) -> Iterator[Scene]:
    names = [f"fixed/{key}" for key in range(keys)]
    with session(keys, cpus) as rig:
        for first in range(0, keys, ACTIONS_PER_TRIGGER):
            rig.ctl("add-trigger", "--condition=event-rule-matches", "--type=user",
                    "--name=crowd:ping",
                    *(word for name in names[first:first + ACTIONS_PER_TRIGGER]
                      for word in rig.increment(name)))
        with crowd(rig, processes, BUSY_WAVE, 0):
            yield Scene(rig, dict.fromkeys(names, processes))


class Planning(Scene):
    """One program, with a trigger for every ten of its sites."""

    def __init__(self, rig: Rig, sites: int):
        groups = [f"g{number:03}" for number in range(sites // 10)]
        super().__init__(rig, {})
        self.events = [f"{group}:e{event}" for group in groups for event in range(10)]
        self.emitted = 0
        action = {"session": "s", "channel": "c", "key": "{event_name}"}
        triggers = [{"name": group, "action": {"incr-map-value": action},
                     "condition": {"event-rule-matches": {"type": "user", "name": f"{group}:*"}}}
                    for group in groups]
        file = rig.dir / "triggers.yaml"
        file.write_text(json.dumps({"version": 1, "triggers": triggers}))
        rig.ctl("load", file)
        self.program = rig.spawn(PROGRAMS / f"sites-{sites}")
        self.emit()

    def emit(self) -> None:
        """After a command, this makes the daemon plan and the program attach again."""
        print(file=self.program.stdin, flush=True)
        check_total("the program", self.program.stdout.readline(), "counted\n")
        self.emitted += 1

    def show(self) -> float:
        self.expected = dict.fromkeys(self.events, self.emitted)
        return super().show()


@contextlib.contextmanager
def planning(sites: int) -> Iterator[Planning]:
    subprocess.run(["ninja", "-C", harness.BUILD, f"tests/bench/scale/sites-{sites}"],
                   stdout=subprocess.DEVNULL, check=True)
    with session(sites) as rig:
        yield Planning(rig, sites)
