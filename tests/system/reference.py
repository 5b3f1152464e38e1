"""A plain model of what Tally counts in user channels, written from the manual.

It shares nothing with the daemons, and is as slow and obvious as it can be: it remembers every
increment, and works the values out when it is read. test_model.py holds the daemons to it.

The manual leaves open just when a key joins its channel, and so which keys get the last room. A
channel therefore has *candidates* for keys. Channel.admit() is told which of them the daemon has
taken, and checks that the manual allows that choice. All values and drops follow from it exactly.

Triggers and channels are described by dictionaries in the form of docs/reference/configuration.md.
"""

import collections
import dataclasses
import itertools
import json
import operator
import re
from typing import NamedTuple

LONGEST_KEY = 511
DEFAULT_BOUNDS = [-1, 0, *(2**power for power in range(63))]
LEVELS = ["EMERG", "ALERT", "CRIT", "ERR", "WARNING", "NOTICE", "INFO", "DEBUG_SYSTEM",
          "DEBUG_PROGRAM", "DEBUG_PROCESS", "DEBUG_MODULE", "DEBUG_UNIT", "DEBUG_FUNCTION",
          "DEBUG_LINE", "DEBUG"]
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
               ">": operator.gt, ">=": operator.ge}
SHARED = ("shared", None)


class Site(NamedTuple):
    """An event in a program's code. A field's type is int, uint, double or string."""
    name: str
    level: str = "DEBUG_LINE"
    types: dict = {}


class Bucket(NamedTuple):
    """Its inclusive bounds, or None for none."""
    lowest: int
    highest: int

    def __str__(self):
        if self.lowest == self.highest:
            return str(self.lowest)
        return "..".join("" if bound is None else str(bound) for bound in self)

    def is_cut_by(self, bound):
        return ((self.lowest is None or self.lowest <= bound) and
                (self.highest is None or bound < self.highest))


class Key(NamedTuple):
    """@labels are (name, value) pairs. In a histogram, @part is "count", "sum" or a Bucket."""
    name: str
    labels: tuple = ()
    part: object = None

    def __str__(self):
        labels = ",".join(f'{name}="{escaped(value)}"' for name, value in self.labels)
        return self.name + (labels and f"{{{labels}}}") + (f"[{self.part}]" if self.part else "")

    def with_part(self, part):
        return self._replace(part=part)

    def is_bucket(self):
        return isinstance(self.part, Bucket)

    def with_companions(self):
        """A bucket does not join a channel without its count and its sum."""
        return {self, *map(self.with_part, ("count", "sum") if self.part else ())}


class Value(NamedTuple):
    number: int = 0
    overflow: bool = False

    def __add__(self, other):
        return Value(self.number + other.number, self.overflow or other.overflow)


class Dropped(Exception):
    """An action cannot count an event. Its argument is the reason."""


# ---- Rules

def escaped(text):
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def matches_glob(glob, text):
    return bool(re.fullmatch(".*".join(map(re.escape, glob.split("*"))), text, re.DOTALL))


def matches_site(rule, site):
    level, or_more_severe, _ = rule.get("log-level", "DEBUG..").partition("..")
    compare = operator.le if or_more_severe else operator.eq
    return (matches_glob(rule["name"], site.name) and
            not any(matches_glob(glob, site.name) for glob in rule.get("exclude-name", [])) and
            compare(LEVELS.index(site.level), LEVELS.index(level)))


def passes_filter(text, fields):
    """For comparisons of a field with a literal, joined by && and ||."""
    def holds(comparison):
        name, sign, literal = comparison.split(" ", 2)
        value, literal = fields[name], json.loads(literal)
        if isinstance(literal, str) != (value is None or isinstance(value, str)):
            raise LookupError("a field of the wrong type")
        if isinstance(literal, str):
            return (value is not None and matches_glob(literal, value)) == (sign == "==")
        return COMPARISONS[sign](value, literal)

    try:
        return not text or any(all(map(holds, terms.split(" && "))) for terms in text.split(" || "))
    except LookupError:
        return False


def metric_name(action, site):
    return action["key"].format(event_name=site.name, provider_name=site.name.split(":")[0])


def label_names(action):
    return tuple(field.removeprefix("$ctx.") for field in action.get("by", []))


def bounds_of(action):
    return action.get("buckets", DEFAULT_BOUNDS)


def bucket_of(sample, bounds):
    return Bucket(max((bound + 1 for bound in bounds if bound < sample), default=None),
                  min((bound for bound in bounds if bound >= sample), default=None))


def amount_of(action):
    """A number, or the name of the field that has it."""
    return action.get("histogram", action.get("amount", 1))


def unusable_field(action, site):
    """The reason for a drop, unless the site has every field that the action reads."""
    types = site.types | {"$ctx.procname": "string"}
    needs = [(field, ("int", "uint", "string")) for field in action.get("by", [])]
    if isinstance(amount_of(action), str):
        needs.append((amount_of(action), ("int", "uint")))
    for field, usable in needs:
        if field not in types:
            return "missing-field"
        if types[field] not in usable:
            return "wrong-field-type"
    return None


def increment_of(action, site, fields):
    """(key, amount). For a histogram, they are the bucket and the sample."""
    if reason := unusable_field(action, site):
        raise Dropped(reason)
    values = ("(null)" if fields[field] is None else str(fields[field])
              for field in action.get("by", []))
    key = Key(metric_name(action, site), tuple(zip(label_names(action), values)))
    if len(str(key).encode(errors="surrogateescape")) > LONGEST_KEY:
        raise Dropped("key-too-long")
    amount = amount_of(action)
    if isinstance(amount, str):
        amount = fields[amount]
    if "histogram" in action:
        key = key.with_part(bucket_of(amount, bounds_of(action)))
    return key, amount


def needs_no_field(action):
    return "by" not in action and "histogram" not in action


def may_be_negative(action, site):
    amount = action.get("amount", 1)
    return site.types[amount] == "int" if isinstance(amount, str) else amount < 0


# ---- Values

class Group:
    def __init__(self, owner, bits):
        # (type, ID), or None once its values have been discarded.
        self.owner = owner
        self.bits = bits
        # {(CPU, key): [the amount of each increment]}
        self.increments = collections.defaultdict(list)
        self.signed = set()

    def values(self, keys):
        """{(CPU, key): Value}, for those of its keys that the channel has."""
        counts = collections.Counter()
        for (cpu, key), amounts in self.increments.items():
            if key in keys and key.is_bucket():
                counts[cpu, key] += len(amounts)
                counts[cpu, key.with_part("count")] += len(amounts)
                counts[cpu, key.with_part("sum")] += sum(amounts)
            elif key in keys:
                counts[cpu, key] += sum(amounts)
        half = 2**(self.bits - 1)
        return {place: Value((count + half) % (2 * half) - half, not -half <= count < half)
                for place, count in counts.items()}


class Channel:
    def __init__(self, options):
        self.capacity = options.get("max-key-count", 4096)
        self.bits = 32 if options.get("value-type") == "signed-int-32" else 64
        self.per_event = options.get("update-policy") != "per-rule-match"
        self.per_process = options.get("buffer-ownership") == "process"
        self.forgets_the_dead = options.get("dead-process-policy") == "drop"
        # The keys that it has by the last read, and has or lacks by the answers to add-value.
        self.keys = set()
        self.accepted = set()
        self.refused = set()
        # The candidates that need no field: the first moment at which each may have been offered to
        # the channel, and that by which it must have been. A moment is (time, the trigger's age).
        self.offered = {}
        self.due = {}
        # The candidates that groups have made from fields, and those that a read must have found.
        self.made = set()
        self.found = set()
        # The keys that an amount that may be negative has fed.
        self.signed = set()
        self.living = {}
        self.clear()

    def clear(self):
        self.read(self.living.values())
        self.shared = Group(SHARED, 64)
        self.living = {}
        self.retired = []
        self.dropped = collections.Counter()
        # The numbers of gaps that it may report.
        self.gaps = range(1)

    def groups(self):
        return [self.shared, *self.living.values(), *self.retired]

    def owner_for(self, process):
        if self.per_process:
            return ("user-per-process", process.pid)
        return ("user-per-user", process.uid)

    def count(self, process, actions, site, fields):
        """One event, for the actions that match it, the oldest first."""
        owner = self.owner_for(process)
        group = self.living.setdefault(owner, Group(owner, self.bits))
        given = set()
        for action in actions:
            # An action that lacks a field gives no key, and so stands in no other's way.
            turn = (metric_name(action, site), label_names(action), "histogram" in action,
                    unusable_field(action, site))
            if self.per_event and turn in given:
                continue
            given.add(turn)
            try:
                key, amount = increment_of(action, site, fields)
            except Dropped as reason:
                self.dropped[str(reason)] += 1
                continue
            group.increments[process.cpu, key].append(amount)
            if not needs_no_field(action):
                self.made |= key.with_companions()
            if may_be_negative(action, site):
                group.signed.add(key)

    def read(self, groups):
        """A key made from fields joins the channel when it is first read."""
        for group in groups:
            self.found |= self.made & {key for _, key in group.increments}
            self.signed |= group.signed

    def retire(self, owner, keep):
        """A group that is not kept is not read, and takes its field keys' map-full drops along."""
        if not (group := self.living.pop(owner, None)):
            return
        self.retired.append(group)
        if keep:
            group.owner = SHARED
            self.read([group])
        else:
            group.owner = None
            group.increments = {(cpu, key): amounts for (cpu, key), amounts
                                in group.increments.items() if key not in self.made}

    def admit(self, spellings):
        """Takes on the keys that the daemon shows, or fails if the manual forbids that choice."""
        self.read(self.living.values())
        candidates = {str(key): key for key in [*self.offered, *self.made]}
        unknown = set(spellings) - set(candidates)
        assert not unknown, f"nothing has made the keys {unknown}"
        keys = {candidates[spelling] for spelling in spellings}
        assert keys >= self.keys | self.accepted, f"{(self.keys | self.accepted) - keys} have gone"
        assert not keys & self.refused, f"there was room for {keys & self.refused}"

        fixed = keys & set(self.offered)
        assert len(fixed) <= self.capacity, f"there was no room for all of {fixed}"
        for key in set(self.due) - keys:
            assert len(fixed) == self.capacity, f"there is room for {key}"
            assert max(map(self.offered.get, fixed)) <= self.due[key], f"{key} was there first"

        joined = keys - self.keys - fixed
        assert not joined or len(self.keys | joined) <= self.capacity, \
            f"there was no room for all of {joined}"
        for key in joined:
            assert key.with_companions() <= keys, f"{key} lacks its count or its sum"
        for key in self.found - keys:
            assert len(keys | key.with_companions()) > self.capacity, f"there is room for {key}"
        self.keys = keys

    def entries(self):
        """{(owner, CPU, key): Value}, without those that are 0 and have not wrapped."""
        entries = collections.defaultdict(Value)
        for group in self.groups():
            for (cpu, key), value in group.values(self.keys).items() if group.owner else ():
                entries[group.owner, None if group.owner == SHARED else cpu, key] += value
        return {place: value for place, value in entries.items() if value != Value()}

    def totals(self):
        """{key: Value}"""
        totals = dict.fromkeys(self.keys, Value())
        for (_, _, key), value in self.entries().items():
            totals[key] += value
        return totals

    def drops(self):
        """{reason: count}, for those above 0, without the gaps."""
        full = sum(len(amounts) for group in self.groups()
                   for (_, key), amounts in group.increments.items() if key not in self.keys)
        return dict(self.dropped + collections.Counter({"map-full": full}))

    def can_fall(self):
        """Whether any of its totals may, whatever feeds it."""
        return self.forgets_the_dead or self.bits == 32


# ---- The machine

@dataclasses.dataclass
class Session:
    started: bool = False
    channels: dict = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Process:
    pid: int
    uid: int
    cpu: int
    name: str
    # It has called exec, and the new program has yet to attach.
    replaced: bool = False
    # The channels that it has counted in since the configuration last changed.
    counting_in: set = dataclasses.field(default_factory=set)


class Model:
    """Sessions, triggers and processes. Every process runs a program with the same @sites."""

    def __init__(self, sites):
        self.sites = sites
        self.sessions = {}
        # {name: (rule, actions)}, the oldest first.
        self.triggers = {}
        # Those that are attached.
        self.processes = set()
        self.clock = itertools.count()

    def channels(self):
        return [channel for session in self.sessions.values()
                for channel in session.channels.values()]

    def bound_actions(self, site):
        """(session, channel, rule, action) for each that matches the site, the oldest first."""
        for rule, actions in self.triggers.values():
            for action in actions if matches_site(rule, site) else ():
                session = self.sessions.get(action["session"])
                if session and action["channel"] in session.channels:
                    yield session, session.channels[action["channel"]], rule, action

    def offer_keys(self, due_in):
        """A key that needs no field exists once a process with a matching event has attached.

        The daemon may notice that as soon as it is so, but need not before a process attaches or
        the channel is read.
        """
        if not self.processes:
            return
        now = next(self.clock)
        ages = {id(rule): age for age, (rule, _) in enumerate(self.triggers.values())}
        for site in self.sites:
            for session, channel, rule, action in self.bound_actions(site):
                if session.started and needs_no_field(action):
                    key, moment = Key(metric_name(action, site)), (now, ages[id(rule)])
                    channel.offered[key] = min(channel.offered.get(key, moment), moment)
                    if channel in due_in:
                        channel.due[key] = min(channel.due.get(key, moment), moment)

    def reconfigured(self):
        """To be called after any change to the sessions, their channels or the triggers."""
        self.offer_keys(due_in=[])
        for process in self.processes:
            process.counting_in.clear()

    def attach(self, process):
        if process.replaced:
            self.end(process)
        process.replaced = False
        self.processes.add(process)
        self.offer_keys(due_in=self.channels())

    def emit(self, process, site, fields):
        self.attach(process)
        fields = fields | {"$ctx.procname": process.name}
        matching = collections.defaultdict(list)
        for session, channel, rule, action in self.bound_actions(site):
            if session.started and passes_filter(rule.get("filter"), fields):
                matching[channel].append(action)
        for channel, actions in matching.items():
            channel.count(process, actions, site, fields)
            process.counting_in.add(channel)

    def exec(self, process):
        """The old program's group lasts until the new one attaches."""
        process.replaced = True
        process.counting_in.clear()

    def end(self, process):
        self.processes.discard(process)
        for channel in self.channels():
            channel.retire(("user-per-process", process.pid), keep=not channel.forgets_the_dead)

    def add_value(self, channel, key, amount, was_refused):
        """The daemon refuses it if the key has no room, as the next Channel.admit() checks."""
        moment = next(self.clock), 0
        channel.offered.setdefault(key, moment)
        channel.due.setdefault(key, moment)
        if was_refused:
            channel.refused.add(key)
            return
        channel.accepted.add(key)
        channel.shared.increments[None, key].append(amount)
        if amount < 0:
            channel.signed.add(key)

    def take_last_reading(self):
        """Both daemons stop. That is a gap where a living process is counting."""
        for channel in self.channels():
            for owner in list(channel.living):
                channel.retire(owner, keep=True)
            surely = any(channel in process.counting_in for process in self.processes)
            channel.gaps = range(channel.gaps.start + surely,
                                 channel.gaps.stop + bool(self.processes))
        for process in self.processes:
            process.counting_in.clear()
        self.processes.clear()

    def declared_bounds(self, channel, key):
        """The least and the most bounds that the histogram of @key has, or None if that is open.

        They are those that its actions share. An action takes part once a process has it, but need
        not if the daemon can tell that it counts nothing.
        """
        metric = key.name, tuple(name for name, _ in key.labels)
        perhaps, surely = [], []
        for site in self.sites if self.processes else ():
            for session, bound, rule, action in self.bound_actions(site):
                if (bound is channel and session.started and "histogram" in action and
                        (metric_name(action, site), label_names(action)) == metric):
                    perhaps.append(set(bounds_of(action)))
                    if "filter" not in rule and not unusable_field(action, site):
                        surely.append(perhaps[-1])
        return (set.intersection(*perhaps), set.intersection(*surely)) if surely else None
