"""Reading and controlling many processes, keys, sites and triggers."""

import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from rig import interleave
from table import Table

from . import scenes
from .gauges import cpu_milliseconds, daemons_of, milliseconds, private_mebibytes
from .scenes import Planning, Scene

SIMULATED_CPUS = 256
IDLE_SECONDS = 2

Stage = Callable[[], AbstractContextManager[Scene]]


def measure_reading(table: Table, rounds: int, title: str, stage: Stage, must: int) -> None:
    with stage() as scene:
        first = scene.show()
        times = interleave(rounds, {"list": partial(scene.time, "list"), "show": scene.show})
    table.row(title, first, times["show"], times["list"], judged=times["show"] / times["list"],
              must=must, aim=must / 2)


def measure_readings(rounds: int) -> None:
    table = Table("show-maps against list, in ms", "first", "show-maps", "list")
    measure_reading(table, rounds, "1,000 processes, started at once",
                    partial(scenes.pinging, 1000), must=4)
    measure_reading(table, rounds, "100 processes with 4,096 fixed keys",
                    partial(scenes.with_fixed_keys, 100, 4096), must=10)
    measure_reading(table, rounds, "100 processes with 4,096 keys from fields",
                    partial(scenes.with_field_keys, 100, 4096), must=10)
    table.note("first = the read that meets every process and key for the first time")


def time_start(scene: Scene) -> float:
    scene.time("stop", "s")
    return scene.time("start", "s")


def time_stop(scene: Scene) -> float:
    elapsed = scene.time("stop", "s")
    scene.time("start", "s")
    return elapsed


def time_add_trigger(scene: Scene) -> float:
    elapsed = scene.time("add-trigger", "--name=extra", "--condition=event-rule-matches",
                         "--type=user", "--name=crowd:ping", *scene.rig.increment("extra"))
    scene.time("remove-trigger", "extra")
    return elapsed


def measure_control(rounds: int, processes: int) -> None:
    table = Table(f"Commands with {processes:,} idle processes, in ms", "with", "with none")
    commands = {"start": time_start, "stop": time_stop, "add-trigger": time_add_trigger}
    with scenes.pinging(processes) as crowded, scenes.pinging(0) as empty:
        for name, command in commands.items():
            times = interleave(rounds, {"crowded": partial(command, crowded),
                                        "empty": partial(command, empty)})
            table.row(name, times["crowded"], times["empty"],
                      judged=times["crowded"] / times["empty"], must=1.5, aim=1.1)
        crowded.show()
        measure_idling(crowded)


def measure_idling(scene: Scene) -> None:
    daemons = daemons_of(scene.rig)
    # The consumer's workers go to sleep a moment after their reply.
    time.sleep(0.2)
    before = cpu_milliseconds(daemons)
    time.sleep(IDLE_SECONDS)
    used = cpu_milliseconds(daemons) - before
    Table("Both daemons, idle beside them", judged="ms of CPU").row(
        f"In {IDLE_SECONDS} seconds", judged=used, must=0)


def time_replanning(scene: Planning) -> float:
    time_start(scene)
    return milliseconds(scene.emit)


def measure_growth(table: Table, rounds: int, title: str, growth: float, usual: Stage, large: Stage,
                   work: Callable[..., float] = Scene.show) -> None:
    """@large has @growth times the work of @usual."""
    with usual() as small, large() as big:
        small.show()
        big.show()
        times = interleave(rounds, {"usual": partial(work, small), "large": partial(work, big)})
        small.show()
        big.show()
        sizes = [private_mebibytes(daemons_of(scene.rig)) for scene in (small, big)]
    table.row(f"{title}: ms", times["usual"], times["large"],
              judged=times["large"] / times["usual"], must=growth)
    table.row("  the daemons' MiB", *sizes, judged=sizes[1] / sizes[0], must=growth)


def measure_tenfold(rounds: int) -> None:
    processes = scenes.most_processes(10000)
    table = Table("Growth, which must not outrun the work", "usual", "large")
    grow = partial(measure_growth, table, rounds)
    grow(f"show-maps, {processes:,} processes", processes / 1000,
         partial(scenes.pinging, 1000), partial(scenes.pinging, processes))
    for name, scene in ("fixed", scenes.with_fixed_keys), ("field", scenes.with_field_keys):
        grow(f"show-maps, 100 x 40,960 {name} keys", 10,
             partial(scene, 100, 4096), partial(scene, 100, 40960))
    grow("Planning 10,000 sites, 1,000 triggers", 10,
         partial(scenes.planning, 1000), partial(scenes.planning, 10000), time_replanning)
    measure_control(rounds, processes)

    table = Table(f"show-maps with {SIMULATED_CPUS} CPUs, in ms", "first", "show-maps", "list")
    measure_reading(table, rounds, "1,000 processes",
                    partial(scenes.pinging, 1000, SIMULATED_CPUS), must=4)
    measure_reading(table, rounds, "100 processes with 4,096 keys from fields",
                    partial(scenes.with_field_keys, 100, 4096, SIMULATED_CPUS), must=10)


def measure(options: Namespace) -> None:
    rounds = 11 if options.quick else 101
    measure_readings(rounds)
    measure_control(rounds, 1000)
    if options.tenfold:
        measure_tenfold(rounds // 4 | 1)
