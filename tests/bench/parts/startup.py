"""A linked program that emits nothing, against an unlinked one."""

from functools import partial

from parts.forking import microseconds_per_child
from rig import PROGRAMS, Rig, interleave
from table import Table


def measure(options):
    with Rig() as rig:
        rig.session()
        rig.count("{event_name}", "twin:*")
        times = interleave(6 if options.quick else 42, {
            twin: partial(microseconds_per_child, rig, PROGRAMS / f"twin-{twin}")
            for twin in ("unlinked", "empty", "linked")})
        rig.check_totals({})
    table = Table("Start and exit, in µs", "median")
    table.row("An unlinked program", times["unlinked"], judged=1.0)
    table.row("Floor: linked with an empty library", times["empty"],
              judged=times["empty"] / times["unlinked"])
    table.row("Linked with libtally, emitting nothing", times["linked"],
              judged=times["linked"] / times["unlinked"], must=1.3, aim=1.1)
