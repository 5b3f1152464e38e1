"""Random operations for test_model.py, which has a method do_NAME for each.

An operation is a list of its name and its arguments, in JSON's types, so that a run can be printed
and replayed. The choices come from small sets, so that rules overlap and keys collide.
"""

import random

SESSIONS = ["s", "t"]
CHANNELS = ["a", "b", "c"]
MOST_PROCESSES = 4
MOST_TRIGGERS = 7

GLOBS = ["*", "app:*", "app:sample", "app:sample", "app:sample", "*:s*", "app:item", "app:ping",
         "disk:*", "*m*"]
FILTERS = ["s >= 0", "s < 3 && u != 1", "n > 1", 'text == "a*"', 'text != "a"', "d > 0.5 || s == 1",
           'colour == "red" || n == 1', '$ctx.procname == "one"', "text == 1",
           "s == 1 || nosuch > 0"]
TEMPLATES = ["k", "k", "l", "{event_name}", "{provider_name}/k", "{{k}}"]
LABELS = [["text"], ["text"], ["colour"], ["s"], ["s"], ["n"], ["text", "u"], ["u", "text"],
          ["$ctx.procname"], ["d"]]
AMOUNTS = [2, 2**30, 2**31 - 1, 2**32 + 5, "u", "u", "n", "text"]
SAMPLES = ["s", "s", "u", "n"]
BUCKETS = [None, None, [0], [1, 4], [2, 4, 100], [-5, 1, 10]]
TEXTS = ["a", "a", "ab", "b", "", None, 'q"\\\n', "\udcff", "x" * 600]
INTEGERS = [0, 1, 1, 2, 3, 4, 5, 100, 101, 2**31 - 1, 2**40]
# Their sums are exact.
DOUBLES = [0.25, 0.75, 0.75, 3.5, 1000.125, -0.5, -70.25, 0, "nan", "inf"]
# What the metric "m" may be. Its actions all agree, and one edit changes them together.
FORMS = [{"amount": "u"}, {"amount": "u"}, {"max": "s"}, {"min": "s"}, {"set": "s"}]
# More series than a segment of a small channel has records for.
FLOOD = 1300


class Generator:
    """It looks at a test's model and processes only to know what exists.

    With @is_portable, it keeps to what release 0.1.0 counts in the same way.
    """

    def __init__(self, seed, test, is_portable=False):
        self.is_portable = is_portable
        self.form = FORMS[0]
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.test = test
        self.model = test.model
        self.names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, **choices):
        """For each name=(probability, values), perhaps one of the values."""
        return {name.replace("_", "-"): self.pick(values)
                for name, (probability, values) in choices.items() if self.chance(probability)}

    def new_name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def operations(self, count):
        """Each has to be carried out before the next is asked for."""
        weights = {
            self.create: 2, self.destroy: 0.3, self.start: 6, self.stop: 1, self.add_channel: 5,
            self.remove_channel: 0.5, self.add_trigger: 6, self.remove_trigger: 1.5,
            self.edit_triggers: 2, self.launch: 5, self.emit: 36, self.fork: 4, self.exec: 2,
            self.end: 3, self.clear: 1, self.add_value: 2, self.read: 14, self.restart_daemon: 2,
            self.restart_consumer: 1, self.stop_both: 0.5,
        }
        if not self.is_portable:
            weights |= {self.noise: 4, self.clear_keys: 0.7, self.await_expiry: 1}
        opening = [self.create, *[self.add_channel] * 2, *[self.add_trigger] * 3, self.start]
        for kind in opening + self.random.choices(list(weights), list(weights.values()), k=count):
            if (arguments := kind()) is not None:
                yield [kind.__name__, *arguments]
        for session in list(self.model.sessions):
            yield from (["read", session, how] for how in ("totals", "export", "prometheus"))

    def one_of(self, candidates):
        candidates = list(candidates)
        return self.pick(candidates) if candidates else None

    # ---- Each of these returns its operation's arguments, or None if there is nothing to do it to.

    def create(self):
        return self.one_of([name] for name in SESSIONS if name not in self.model.sessions)

    def session(self, started=None):
        return self.one_of([name] for name, session in self.model.sessions.items()
                           if started in (None, session.started))

    def destroy(self):
        return self.session()

    def start(self):
        return self.session(started=False)

    def stop(self):
        return self.session(started=True)

    def clear(self):
        return self.session()

    def clear_keys(self):
        return self.session()

    def await_expiry(self):
        return self.session(started=True)

    def read(self):
        how = self.pick(["totals"] * 4 + ["export"] * 2 + ["owners", "prometheus", "reset"])
        return (session := self.session()) and [*session, how]

    def add_channel(self):
        # An upgrade gives an owner a second segment, and in a total each wraps by itself.
        narrow = [] if self.is_portable else ["signed-int-32"] * 3
        options = self.some(value_type=(0.5, [*narrow, "signed-int-64"]),
                            update_policy=(0.5, ["per-rule-match"]),
                            buffer_ownership=(0.6, ["process"]))
        if not self.is_portable:
            options |= self.some(max_key_count=(0.7, [1, 3, 6, 12, 24, 40, 64]),
                                 min_idle=(0.4, [0]), expire_after=(0.15, ["100ms"]))
        if "buffer-ownership" in options:
            options |= self.some(dead_process_policy=(0.3, ["drop"]))
        return self.one_of([name, channel, options] for name, session in self.model.sessions.items()
                           for channel in CHANNELS if channel not in session.channels)

    def channel(self, started=None):
        return self.one_of([name, channel] for name, session in self.model.sessions.items()
                           for channel in session.channels if started in (None, session.started))

    def remove_channel(self):
        return self.channel()

    def add_value(self):
        channel = self.channel(started=True)
        return channel and [*channel, *self.pick([["k", 1], ["k", 2**33], ["by hand", 1],
                                                  ["by hand", -7]])]

    def rule(self):
        return {"name": self.pick(GLOBS)} | self.some(
            filter=(0.35, FILTERS), exclude_name=(0.1, [["*ping"], ["disk:l*", "app:item"]]),
            log_level=(0.08, ["WARNING", "WARNING..", "DEBUG_LINE"]))

    def action(self):
        session, channel = (self.chance(0.9) and self.channel() or
                            (self.pick(SESSIONS), self.pick(CHANNELS)))
        action = {"session": session, "channel": channel} | self.some(by=(0.45, LABELS))
        kinds = [self.counter] * 3 + [self.histogram] * 2
        if not self.is_portable:
            kinds += [self.gauge, self.statistic, self.limited, self.changing]
        return {name: value for name, value in (action | self.pick(kinds)()).items() if value}

    # ---- Each of these returns an action's options. A key's name decides its kind.

    def counter(self):
        amounts = AMOUNTS if self.is_portable else [*AMOUNTS, "s", "s", "d", "d"]
        return {"key": self.pick(TEMPLATES)} | self.some(amount=(0.5, amounts))

    def histogram(self):
        key = self.pick(["h", "h", "g/{provider_name}"])
        buckets = [1, 4] if self.is_portable else self.pick(BUCKETS)
        field = self.pick(SAMPLES if self.is_portable else [*SAMPLES, "d"])
        return {"key": key, "histogram": field, "buckets": buckets if key == "h" else None}

    def gauge(self):
        amount = self.pick([1, -3, "s", "s", "d"])
        return {"key": "level", "amount": amount, "gauge": amount != -3}

    def statistic(self):
        kind = self.pick(["min", "max", "set"])
        return {"key": kind, kind: self.pick([*SAMPLES, "d"])}

    def limited(self):
        return {"by": self.pick([["s"], ["n"], ["text"]])} | self.pick([
            {"key": "few", "max-series": 3}, {"key": "rare", "histogram": "s", "max-series": 2},
            {"key": "brief", "expire-after": "100ms"}])

    def changing(self):
        return {"key": "m", "by": self.pick([None, ["text"]])} | self.form

    # ---- More operations

    def add_trigger(self):
        if len(self.model.triggers) == MOST_TRIGGERS:
            return None
        return [self.new_name("t"), self.rule(),
                [self.action() for _ in range(self.pick([1, 2, 2, 4]))]]

    def remove_trigger(self):
        return self.one_of([name] for name in self.model.triggers)

    def edit_triggers(self):
        """Changes one, and perhaps the order of all."""
        triggers = dict(self.model.triggers)
        if not triggers:
            return None
        name = self.pick(list(triggers))
        rule, (first, *others) = triggers[name]
        if first["key"] == "h" and not self.is_portable:
            first = first | {"buckets": self.pick(BUCKETS[2:])}
        elif self.chance(0.5):
            first = self.action()
        else:
            rule = self.rule()
        triggers[name] = rule, [first, *others]
        if self.chance(0.6):
            self.change_form(triggers)
        order = self.random.sample(list(triggers), len(triggers)) if self.chance(0.3) else triggers
        return [[[name, *triggers[name]] for name in order]]

    def change_form(self, triggers):
        old, self.form = self.form, self.pick(FORMS)
        for name, (rule, actions) in triggers.items():
            triggers[name] = rule, [
                {option: action[option] for option in action if option not in old} | self.form
                if action["key"] == "m" else action for action in actions]

    def launch(self):
        if len(self.test.processes) == MOST_PROCESSES:
            return None
        return [self.new_name("p"), self.pick(["one", "two"]), self.chance(0.3)]

    def process(self):
        return self.one_of([name] for name in self.test.processes)

    def events(self):
        """A CPU, and steps of programs/steps-events.c."""
        def step():
            if self.chance(0.35):
                return [self.pick(["ping", "item", "item", "slow", "lost"]), self.pick([1, 2, 7])]
            return ["sample", self.pick([1, 1, 3]), self.pick([1, 1, -1]) * self.pick(INTEGERS),
                    self.pick(INTEGERS), self.pick(DOUBLES), self.pick(TEXTS)]

        return [self.pick([0, 1]), [step() for _ in range(self.pick([1, 2, 4]))]]

    def emit(self):
        return (process := self.process()) and [*process, *self.events()]

    def noise(self):
        """A flood is kept from a channel with room for it all, which would be slow to read."""
        is_safe = all(channel.capacity < FLOOD for channel in self.model.channels())
        count = self.pick([20, 70, FLOOD if is_safe else 20])
        step = self.pick([["item", count], ["value_each", self.random.randrange(10000), count]])
        return (process := self.process()) and [*process, self.pick([0, 1]), [step]]

    def fork(self):
        return (process := self.process()) and [
            *process, self.pick(["children", "_Fork", "clone"]), self.chance(0.5), *self.events()]

    def exec(self):
        return self.process()

    def end(self):
        return (process := self.process()) and [*process, self.pick(["exit", "SIGKILL"])]

    def restart_daemon(self):
        """Only a process that has its rules already can count while the daemon is away."""
        meanwhile = []
        for name, (_, process) in self.test.processes.items():
            if process.counting_in and self.chance(0.6):
                meanwhile.append(["emit", name, *self.events()])
            if self.chance(0.15):
                meanwhile.append(["end", name, "SIGKILL"])
        # SIGTERM leaves the consumer running only if the daemon takes it for another's.
        how = "SIGTERM" if self.test.consumer_is_external else "SIGKILL"
        return [how, how == "SIGKILL" and self.chance(0.5), meanwhile]

    def restart_consumer(self):
        return None if self.test.consumer_is_external else [self.pick(["SIGKILL", "SIGTERM"])]

    def stop_both(self):
        return None if self.test.consumer_is_external else []
