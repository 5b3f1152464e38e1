"""A profile of each kind of event: how its time divides between the site and the library."""

import re
from collections import Counter

from parts.events import ROWS, add_rules, check_totals, rules
from rig import PROGRAMS, Rig, Unavailable, require
from table import Table
from timer import Timings

# By the clock, since a virtual machine often has no PMU.
RECORD = ["perf", "record", "--quiet", "--no-buildid", "--event=cpu-clock:u", "--freq=10000",
          "--output=samples"]


def samples_of(rig, work, rounds):
    """({function: samples} in libtally, the samples in the work's own loop, its timings)"""
    recorded = rig.execute(*RECORD, "--", PROGRAMS / "timer", rounds, "alone", work, status=None)
    if recorded.returncode:
        raise Unavailable(f"perf record failed: {recorded.stderr.strip().splitlines()[0]}")
    timings = Timings().collect(recorded.stdout)
    listing = rig.execute("perf", "script", "--input=samples", "--fields=ip,sym,dso").stdout
    places = re.findall(r"(\S+) \((.*)\)$", listing, re.MULTILINE)
    in_library = Counter(function for function, file in places if "/libtally.so" in file)
    return in_library, sum(function == work for function, _ in places), timings


def measure(options):
    require("perf")
    works = rules()
    table = Table("Samples of an event, in percent", "samples", "site", judged="library")
    with Rig() as rig:
        add_rules(rig, works)
        for work, title, *_ in ROWS:
            if work not in works:
                continue
            in_library, in_site, timings = samples_of(rig, work, 200 if options.quick else 2000)
            check_totals(rig, {work: works[work]}, timings)
            total = in_site + in_library.total()
            table.row(title, total, round(100 * in_site / total),
                      judged=round(100 * in_library.total() / total))
            for function, count in in_library.most_common():
                if count >= total / 20:
                    table.row(f"  {function}", judged=round(100 * count / total))
