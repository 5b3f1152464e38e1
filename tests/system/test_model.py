"""Gives the daemons and reference.py the same random operations, and compares them at each read.

More seeds, or longer runs:  TALLY_MODEL_SEEDS=1-500 TALLY_MODEL_STEPS=400 tap.py test_model

A failure prints its seed and its operations, one to a line. Save those lines, delete any that seem
beside the point, and run them again:  TALLY_MODEL_REPLAY=FILE tap.py test_model
"""

import collections
import dataclasses
import json
import math
import os
import re
import signal
from pathlib import Path

import harness
import operations
import reference
from reference import Key, Site, Value
from restarts import RestartTest
from test_prometheus import COMPACT_BOUNDS, Page

# Under a sanitizer, each takes several times as long.
SEEDS = os.environ.get("TALLY_MODEL_SEEDS", "11-12" if harness.SANITIZERS else "1-10")
FIRST_SEED, _, LAST_SEED = SEEDS.partition("-")
STEPS = int(os.environ.get("TALLY_MODEL_STEPS", "200"))
REPLAY = os.environ.get("TALLY_MODEL_REPLAY")

CPUS = sorted(os.sched_getaffinity(0))
# The workload's, by the step that passes each.
SITES = {
    "ping": Site("app:ping"),
    "item": Site("app:item", types={"n": "int", "colour": "string"}),
    "sample": Site("app:sample", types={"s": "int", "u": "uint", "d": "double", "text": "string"}),
    "lazy": Site("app:lazy", types={"calls": "int"}),
    "slow": Site("disk:slow", "WARNING"),
    "lost": Site("disk:lost", "CRIT"),
    "long": Site("app:event_with_a_long_name"),
}


def exported_bounds(bounds):
    is_default = bounds == set(reference.DEFAULT_BOUNDS)
    return set(map(json.loads, COMPACT_BOUNDS[:-1])) if is_default else bounds


def events_of(step, count, *values):
    """The site and the fields of each event in one step of the workload."""
    for n in range(count):
        if step == "item":
            values = n, ("red", "green", "blue")[n % 3]
        yield SITES[step], dict(zip(SITES[step].types, values))


def command_line(options):
    """tallyctl's words for a part of a configuration."""
    for name, value in options.items():
        if name == "buckets":
            value = ",".join(map(str, value))
        yield from (f"--{name}={each}" for each in (value if isinstance(value, list) else [value]))


def description(key):
    """What docs/reference/formats.md says of a key, beside its value."""
    members = {"name": key.name, "labels": dict(key.labels), "kind": "counter"}
    if key.is_bucket():
        return members | {"kind": "histogram-bucket", **key.part._asdict()}
    return members | ({"kind": f"histogram-{key.part}"} if key.part else {})


def with_original_strings(document):
    if isinstance(document, dict):
        return {name: with_original_strings(value) for name, value in document.items()}
    if isinstance(document, list):
        return list(map(with_original_strings, document))
    return harness.unescaped(document) if isinstance(document, str) else document


def value_of(row):
    return Value(row["value"], row["overflow"])


def spelled(values):
    """With the key, which is last in each place, as a string."""
    return {(*place, str(key)): value for (*place, key), value in values.items()}


class ModelTest(RestartTest):
    """Each do_NAME method carries an operation out, in the daemons and in the model."""

    def setUp(self):
        super().setUp()
        self.model = reference.Model(list(SITES.values()))
        # {name: (harness.Workload, reference.Process)}
        self.processes = {}
        self.consumer_is_external = False

    def operations_of(self, seed):
        return operations.Generator(seed, self).operations(STEPS)

    def perform(self, operation):
        getattr(self, f"do_{operation[0]}")(*operation[1:])

    def run_operations(self, title, planned):
        done = []
        try:
            for operation in planned:
                done.append(json.dumps(operation))
                self.perform(json.loads(done[-1]))
        except Exception as error:
            raise AssertionError("\n".join([f"{title} failed at the last of:", *done])) from error
        self.assertTrue(done, f"{title} has no operations")

    # ---- The configuration

    def do_create(self, session):
        self.ctl("create", session)
        self.model.sessions[session] = reference.Session()

    def do_destroy(self, session):
        self.ctl("destroy", session)
        del self.model.sessions[session]
        self.model.reconfigured()

    def do_start(self, session):
        self.ctl("start", session)
        self.model.sessions[session].started = True
        self.model.reconfigured()

    def do_stop(self, session):
        self.ctl("stop", session)
        self.model.sessions[session].started = False
        self.model.reconfigured()

    def do_add_channel(self, session, name, options):
        self.ctl("add-map-channel", f"--session={session}", "--type=user", *command_line(options),
                 name)
        self.model.sessions[session].channels[name] = reference.Channel(options)
        self.model.reconfigured()

    def do_remove_channel(self, session, name):
        self.ctl("remove-map-channel", f"--session={session}", name)
        del self.model.sessions[session].channels[name]
        self.model.reconfigured()

    def do_add_trigger(self, name, rule, actions):
        self.ctl("add-trigger", f"--name={name}", "--condition=event-rule-matches", "--type=user",
                 *command_line(rule), *(word for action in actions for word in
                                        ("--action=incr-map-value", *command_line(action))))
        self.model.triggers[name] = rule, actions
        self.model.reconfigured()

    def do_remove_trigger(self, name):
        self.ctl("remove-trigger", name)
        del self.model.triggers[name]
        self.model.reconfigured()

    def do_edit_triggers(self, triggers):
        """Loads all of them, which also settles their ages."""
        self.ctl("load", "-", input=json.dumps({"version": 1, "triggers": [
            {"name": name, "condition": {"event-rule-matches": {"type": "user", **rule}},
             "action": [{"incr-map-value": action} for action in actions]}
            for name, rule, actions in triggers]}))
        self.model.triggers = {name: (rule, actions) for name, rule, actions in triggers}
        self.model.reconfigured()

    # ---- Processes

    def do_launch(self, name, command_name, as_another_user):
        user = harness.ALICE if as_another_user and os.geteuid() == 0 else None
        workload = self.launch("name", command_name, user=user)
        self.processes[name] = workload, reference.Process(workload.pid, user or os.geteuid(),
                                                           None, command_name)

    def model_events(self, process, cpu, steps):
        """Gives them to the model, and returns them as one step of the workload."""
        process.cpu = CPUS[cpu % len(CPUS)]
        for step in steps:
            for site, fields in events_of(*step):
                self.model.emit(process, site, fields)
        return [*["both"] * len(steps), "cpu", process.cpu,
                *(word for step in steps for word in step)]

    def do_emit(self, name, cpu, steps):
        workload, process = self.processes[name]
        workload.do(*self.model_events(process, cpu, steps))

    def do_fork(self, name, call, is_killed, cpu, steps):
        workload, parent = self.processes[name]
        child = dataclasses.replace(parent, pid=None, replaced=False, counting_in=set())
        script = self.model_events(child, cpu, steps)
        workload.do(call, 1, *(["both", *script, "die"] if is_killed else script))
        self.model.end(child)

    def do_exec(self, name):
        workload, process = self.processes[name]
        workload.do("exec")
        workload.do("name", process.name)
        self.model.exec(process)

    def do_end(self, name, how):
        workload, process = self.processes.pop(name)
        if how == "exit":
            workload.finish()
        workload.kill()
        self.model.end(process)

    # ---- The daemons

    def do_restart_daemon(self, how, next_has_external_consumer, meanwhile):
        if how == "SIGKILL":
            self.kill_daemon()
        else:
            self.stop_daemon()
        for operation in meanwhile:
            self.perform(operation)
        self.consumer_is_external = next_has_external_consumer
        self.start_daemon(*(["--external-consumer"] if next_has_external_consumer else []))

    def do_restart_consumer(self, how):
        ended = self.consumer
        os.kill(ended, signal.Signals[how])
        self.eventually(lambda: self._follow_consumer() != ended)
        # Or the session daemon might be killed while it alone holds the counters.
        self.eventually(lambda: json.loads(self.ctl("status", "--format=json"))["health"]
                        ["consumer_up"])

    def do_stop_both(self):
        self.stop_daemon()
        self.start_daemon()
        self.model.take_last_reading()

    # ---- Values

    def do_clear(self, session):
        self.ctl("clear", session)
        for channel in self.model.sessions[session].channels.values():
            channel.clear()

    def do_add_value(self, session, name, key, amount):
        result = self.execute("tallyctl", "add-value", f"--session={session}", f"--channel={name}",
                              f"--key={key}", f"--amount={amount}", status=None)
        self.assertTrue(result.returncode == 0 or "is full" in result.stderr, result.stderr)
        self.model.add_value(self.model.sessions[session].channels[name], Key(key), amount,
                             was_refused=result.returncode != 0)

    def do_read(self, session, how):
        getattr(self, f"read_{how}")(session)

    def read_channels(self, session, *command):
        """Each channel of the model, with what tallyctl says of it."""
        text = self.ctl(*command, f"--session={session}", "--format=json")
        shown = {channel["name"]: channel
                 for channel in with_original_strings(json.loads(text))["channels"]}
        channels = self.model.sessions[session].channels
        self.assertCountEqual(shown, channels)
        self.model.offer_keys(due_in=channels.values())
        return [(channel, shown[name]) for name, channel in channels.items()]

    def check_totals(self, channel, shown, rows):
        where = f"in the channel {shown['name']}"
        rows = {row["key"]: row for row in rows}
        channel.admit(rows)
        self.assertEqual({key: value_of(row) for key, row in rows.items()},
                         {str(key): value for key, value in channel.totals().items()}, where)
        for key in channel.keys:
            row, expected = rows[str(key)], description(key)
            self.assertEqual({name: row.get(name) for name in expected}, expected, where)
            self.assertTrue(row["can_fall"] or key not in channel.signed, f"{key} {where}")
        drops = {drop["reason"]: drop["count"] for drop in shown["drops"] if drop["count"]}
        self.assertIn(drops.pop("daemon-gap", 0), channel.gaps, where)
        self.assertEqual(drops, channel.drops(), where)

    def read_totals(self, session, *options):
        for channel, shown in self.read_channels(session, "show-maps", *options):
            self.check_totals(channel, shown,
                              [row for table in shown["tables"] for row in table["keys"]])

    def read_reset(self, session):
        self.read_totals(session, "--reset")
        for channel in self.model.sessions[session].channels.values():
            channel.clear()

    def read_export(self, session):
        for channel, shown in self.read_channels(session, "export-maps"):
            self.check_totals(channel, shown, shown["keys"])
            entries = {((group["group_type"], group["owner_id"]), row["cpu"], row["key"]):
                       value_of(row) for group in shown["groups"] for row in group["entries"]}
            self.assertEqual(entries, spelled(channel.entries()), shown["name"])

    def read_owners(self, session):
        for channel, shown in self.read_channels(session, "show-maps", "--per=owner"):
            rows = {((table["group_type"], table["owner_id"]), row["key"]): value_of(row)
                    for table in shown["tables"] for row in table["keys"]}
            channel.admit({key for _, key in rows})
            expected = collections.defaultdict(Value)
            for (owner, _, key), value in channel.entries().items():
                expected[owner, str(key)] += value
            for place in {*rows, *expected}:
                self.assertEqual(rows.get(place), expected[place], f"{place} in {shown['name']}")

    # ---- Prometheus

    def read_prometheus(self, session):
        self.read_totals(session)
        page = Page(self.ctl("export-maps", f"--session={session}", "--format=prometheus"))
        for name, channel in self.model.sessions[session].channels.items():
            # {(family, fields): {(sample, le): value}}
            series = collections.defaultdict(dict)
            for sample, labels, value in page.rule_samples():
                if labels["channel"] == name:
                    fields = tuple((field, harness.unescaped(text)) for field, text in labels.items()
                                   if field not in ("session", "channel", "key", "by", "le"))
                    family = re.sub("_(total|buckets?|(count|sum)(_value)?)$", "", sample)
                    series[family, fields][sample, labels.get("le")] = value
            totals = channel.totals()
            keys = {(self.family_of(key), key.labels): key.with_part(None) for key in totals}
            self.assertLessEqual(set(keys), set(series), name)
            for (family, fields), samples in series.items():
                if key := keys.get((family, fields)):
                    check = self.check_counter if key in totals else self.check_histogram
                    check(channel, totals, key, samples)
                else:
                    self.assertFalse(fields or any(samples.values()), f"{family} is not declared")

    @staticmethod
    def family_of(key):
        return "tally_" + "".join(letter if letter.isalnum() else "_" for letter in key.name)

    def check_counter(self, channel, totals, key, samples):
        family, number = self.family_of(key), totals[key].number
        gauge, counter = {(family, None): number}, {(f"{family}_total", None): number % 2**64}
        self.assertIn(samples, [gauge] if channel.can_fall() or key in channel.signed else
                      [gauge, counter], key)

    def check_histogram(self, channel, totals, key, samples):
        family, total = self.family_of(key), totals[key.with_part("sum")]
        bucket, suffix = ("buckets", "_value") if channel.can_fall() else ("bucket", "")
        # Of every series of the histogram, since they share their bounds.
        occupied = [other for other, value in totals.items()
                    if other.is_bucket() and value.number and other.name == key.name and
                    list(dict(other.labels)) == list(dict(key.labels))]
        bounds = {json.loads(le) for _, le in samples if le not in (None, "+Inf")}
        own = [other for other in occupied if other.labels == key.labels]
        self.assertFalse([(str(other), bound) for other in own for bound in bounds
                          if other.part.is_cut_by(math.floor(bound))], "a bound cuts through a bucket")
        if declared := self.model.declared_bounds(channel, key):
            least, most = ({bound for bound in exported_bounds(each) if not
                            any(other.part.is_cut_by(math.floor(bound)) for other in occupied)}
                           for each in declared)
            # Which of the two it is may be open, too.
            if declared[1] == set(reference.DEFAULT_BOUNDS):
                most |= declared[1]
                least = least if declared[0] == declared[1] else least & most
            self.assertTrue(least <= bounds <= most, f"{key} has {bounds}, for {least} to {most}")

        count = totals[key.with_part("count")].number
        expected = {(f"{family}_{bucket}", str(bound)):
                    sum(totals[other].number for other in own
                        if other.part.highest is not None and other.part.highest <= bound)
                    for bound in bounds}
        expected |= {(f"{family}_{bucket}", "+Inf"): count,
                     (f"{family}_count{suffix}", None): count,
                     (f"{family}_sum{suffix}", None): total.number}
        if total.overflow and math.isnan(samples[f"{family}_sum{suffix}", None]):
            del samples[f"{family}_sum{suffix}", None], expected[f"{family}_sum{suffix}", None]
        self.assertEqual(samples, expected, key)


class Agreement(ModelTest):
    def run_seed(self, seed):
        self.run_operations(f"The seed {seed}", self.operations_of(seed))

    def replay(self):
        self.run_operations(REPLAY, map(json.loads, Path(REPLAY).read_text().splitlines()))


def add_seeds(test_class):
    for number in range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1):
        setattr(test_class, f"test_they_agree_with_seed_{number}",
                lambda self, seed=number: self.run_seed(seed))


if REPLAY:
    Agreement.test_they_agree_in_a_replay = Agreement.replay
else:
    add_seeds(Agreement)
