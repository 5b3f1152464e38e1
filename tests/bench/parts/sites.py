"""Thousands of sites that each run once, with the caches warm and with them emptied."""

from statistics import median

from rig import PROGRAMS, Rig, check_total
from table import Table
from timer import Timings, module

SITES = 1000
CONDITIONS = ["warm", "cold"]


def copies(rig, body, count):
    """Libraries of SITES functions each, with the providers library0, library1 and so on."""
    original = module(PROGRAMS / f"libsites-{SITES}-{body}.so").read_bytes()
    for number in range(count // SITES):
        copy = rig.dir / f"{body}-{number}.so"
        copy.write_bytes(original.replace(b"library0", b"library%d" % number))
        copy.chmod(0o755)
        yield copy


def time_sites(rig, count, passes):
    """Timings with the events (idle, counted). Each has the baselines too, interleaved."""
    modules = [copy for body in ("nothing", "atomic", "fields1")
               for copy in copies(rig, body, count)]
    states = {"stop": Timings(), "start": Timings()}
    rig.session("--max-key-count=16384")
    rig.count("{event_name}", "library*")
    for _ in range(passes):
        for command, timings in states.items():
            rig.ctl(command)
            timings.run(rig, 5, *CONDITIONS, *modules)
    for timings in states.values():
        check_total("the atomic adds", timings.counted["atomic"], timings.emitted["atomic"])
    calls = states["start"].emitted["fields1"] // count
    rig.check_totals({f"library{library}:site_{number}": calls for library in range(count // SITES)
                      for number in range(SITES, 2 * SITES)})
    return states["stop"], states["start"]


def print_row(table, title, timings, body):
    def added(work, condition):
        return (median(timings.times[work, condition]) -
                median(timings.times["nothing", condition]))

    table.row(title, *(median(timings.times[body, condition]) for condition in CONDITIONS),
              *(added(body, condition) for condition in CONDITIONS),
              judged=median(timings.times[body, "cold"]) / median(timings.times["atomic", "cold"]))


def measure(options):
    for count in SITES, 10 * SITES:
        with Rig() as rig:
            idle, counted = time_sites(rig, count, 1 if options.quick else 5)
        table = Table(f"A call to one of {count:,} functions, in ns", *CONDITIONS, "+warm", "+cold")
        print_row(table, "Empty", counted, "nothing")
        print_row(table, "With an atomic add", counted, "atomic")
        print_row(table, "With an idle event", idle, "fields1")
        print_row(table, "With a counted event", counted, "fields1")
        table.note(f"Attaching takes {counted.attaches[0] / 1e6:.2f} ms the first time that the "
                   f"daemon counts these sites" +
                   (f", and then {median(counted.attaches[1:]) / 1e6:.2f} ms."
                    if counted.attaches[1:] else "."))
    table.note("+ = beyond the empty function; ratio = cold over the atomic add's")
