"""What the parts of the benchmark share: a private daemon, interleaving, and checking totals."""

import shutil
import statistics

import harness

PROGRAMS = harness.BUILD / "tests/bench/programs"


class Unavailable(Exception):
    """A peer or a privilege is missing; the message says which."""


class WrongTotal(Exception):
    pass


class Rig(harness.TallyTest):
    """The system tests' harness for a `with` block. None, for its options, starts no daemon."""

    def __init__(self, daemon_options=()):
        super().__init__()
        self.daemon_options = daemon_options

    def __enter__(self):
        try:
            self.setUp()
        except BaseException:
            self.doCleanups()
            raise
        return self

    def __exit__(self, failure, *_):
        if not self.doCleanups() and not failure:
            raise RuntimeError("a daemon did not stop cleanly")

    def check_totals(self, expected, channel="c"):
        """The channel has exactly these {key: value}, and has dropped nothing."""
        check_total(f"channel {channel}", self.totals(channel), expected)
        check_total(f"the drops of channel {channel}", self.drops(channel), {})


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")


def check_total(what, found, expected):
    if found != expected:
        raise WrongTotal(f"{what}: {found}, instead of {expected}")


def interleave(rounds, works):
    """{name: the median of what works[name]() returns}. Each round starts with another work."""
    names = list(works)
    samples = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(works[name]())
    return {name: statistics.median(samples[name]) for name in names}
