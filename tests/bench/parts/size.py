"""What one site adds to a shared library."""

import re
import subprocess
from collections import Counter

from rig import PROGRAMS, require
from table import Table
from timer import module

SITES = 100
KINDS = ["code", "constant", "writable"]
SECTION = re.compile(r"^ *\[ *\d+\] \S+ +\S+ +\w+ \w+ (\w+) \w+ +(\w*A\w*) ", re.MULTILINE)


def sizes(body):
    """The bytes of each kind in the sections that are loaded."""
    path = module(PROGRAMS / f"libsites-{SITES}-{body}.so")
    sections = subprocess.check_output(["readelf", "--wide", "--sections", path], text=True)
    found = Counter()
    for size, flags in SECTION.findall(sections):
        found["code" if "X" in flags else "writable" if "W" in flags else "constant"] += \
            int(size, 16)
    return found


def measure(_):
    require("readelf")
    empty = sizes("nothing")
    table = Table("The size of a site, in bytes", *KINDS, judged="all")
    for body, title in [("fields0", "No fields"), ("fields1", "One integer field"),
                        ("fields3", "Two integers and a string")]:
        found = sizes(body)
        added = [round((found[kind] - empty[kind]) / SITES) for kind in KINDS]
        table.row(title, *added, judged=sum(added))
    table.note("Beyond an empty function. Constant: names, relocations and unwinding tables.")
