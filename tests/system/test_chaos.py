"""Kills daemons and workers at random under load, with clears and resets, and checks the totals.

For a longer run:  TALLY_CHAOS_SEEDS=1-200 TALLY_CHAOS_STEPS=100 tap.py test_chaos
"""

import collections
import concurrent.futures
import json
import os
import random
import threading
import time

import features
import harness
from restarts import PER_PID, RestartTest

# Under a sanitizer, each takes several times as long.
SEEDS = os.environ.get("TALLY_CHAOS_SEEDS", "3" if harness.SANITIZERS else "1-2")
FIRST_SEED, _, LAST_SEED = SEEDS.partition("-")
STEPS = int(os.environ.get("TALLY_CHAOS_STEPS", "30"))

# Of the session "s", which is cleared and reset. The session "t" never is.
CHANNELS = {"c": [PER_PID], "u": []}
BATCH = 99


class Chaos(RestartTest):
    """Every event adds 1 to each channel: a ping by a fixed key, and an item by a field."""

    def configure(self):
        self.ctl("create", "s")
        for name, options in CHANNELS.items():
            self.channel(name, *options)
        self.ctl("create", "t")
        self.ctl("add-map-channel", "--session=t", "--type=user", PER_PID, "all")
        for event, options in (("ping", []), ("item", ["--by=colour"])):
            self.ctl("add-trigger", "--condition=event-rule-matches", "--type=user",
                     f"--name=app:{event}", *self.increment(event, *options),
                     *self.increment(event, *options, channel="u"), "--action=incr-map-value",
                     "--session=t", "--channel=all", f"--key={event}", *options)
        self.configure_kernel()
        self.ctl("start", "s")
        self.ctl("start", "t")

    def configure_kernel(self):
        """Where it can be counted, a process's system calls are part of the load."""
        self.ctl("add-map-channel", "--session=s", "--type=kernel", "k")
        self.caller = None if features.lacking(features.bpf) else self.launch_caller()
        if self.caller:
            self.count_calls(self.caller, "closes", "--by=fd")

    # ---- The load

    def churn(self, generator):
        """Short processes, which start whenever they like and end in any way."""
        events = 0
        while not self.calm.is_set():
            if self.caller:
                self.caller.do(BATCH, generator.randrange(700, 720))
                self.calls += BATCH
            worker = self.launch()
            if worker.do("attach") == "0":
                count = generator.randrange(1, 1000)
                worker.do(generator.choice(["ping", "item"]), count)
                events += count
            generator.choice([worker.kill, worker.finish])()
            harness.end(worker.process)
        return events

    def start_load(self):
        self.calm.clear()
        self.churning = self.pool.submit(self.churn, random.Random(self.random.random()))
        self.workers += [self.launch("attach") for _ in range(3 - len(self.workers))]
        self.busy = self.launch("attach")
        self.busy.begin("during", "both", "ping", BATCH, "item", BATCH, "await")

    def stop_load(self):
        self.calm.set()
        self.events += self.churning.result() + 2 * BATCH * int(self.busy.resume())
        self.busy.kill()

    def disturb_worker(self):
        if not self.workers:
            return
        worker = self.random.choice(self.workers)
        count = self.random.randrange(1, 10_000)
        worker.do("threads", 2, self.random.choice(["ping", "item"]), count)
        self.events += 2 * count
        if self.random.random() < 0.5:
            self.workers.remove(worker)
            worker.kill()

    # ---- What may happen

    def pause(self):
        """Only to vary where a kill lands; nothing waits for it."""
        time.sleep(self.random.random() * 0.006)

    def begin_reset(self):
        return self.spawn("tallyctl", "show-maps", "--session=s", "--reset", "--format=json")

    def end_reset(self, reset):
        shown = reset.communicate(timeout=harness.PATIENCE)[0]
        self.assertEqual(reset.returncode, 0, reset.log.read_text())
        for channel in json.loads(shown)["channels"]:
            self.taken[channel["name"]] += sum(
                row["value"] for table in channel["tables"] for row in table["keys"])

    def reset(self):
        self.end_reset(self.begin_reset())

    def kill_consumer_during_a_reset(self):
        reset = self.begin_reset()
        self.pause()
        self.kill_consumer()
        self.end_reset(reset)

    def kill_daemon_and_workers(self):
        self.pause()
        with self.daemon_killed():
            for _ in range(self.random.randrange(3)):
                self.disturb_worker()

    def kill_daemon_as_it_recovers(self):
        with self.daemon_killed():
            doomed = self.spawn("tally-sessiond")
            self.pause()
            harness.end(doomed)

    def kill_daemon_during_a_clear(self):
        """One that was cut off has happened wholly or not at all."""
        self.stop_load()
        self.check()
        clear = self.spawn("tallyctl", "clear", "s")
        self.pause()
        with self.daemon_killed():
            clear.wait(harness.PATIENCE)
        if clear.returncode == 0 or not self.sql("SELECT * FROM vmap WHERE value"):
            self.take_all()
        self.check()
        self.start_load()

    def kill_daemon_during_a_reset(self):
        """Its values are shown, or still there, or reported as lost."""
        self.stop_load()
        self.check()
        self.ctl("clear", "s")
        self.take_all()
        self.emit("ping", BATCH)
        self.events += BATCH
        reset = self.begin_reset()
        self.pause()
        with self.daemon_killed():
            reset.wait(harness.PATIENCE)
        if reset.returncode == 0:
            self.end_reset(reset)
        elif not any(self.totals().values()):
            self.assertEqual([self.drops(name) for name in CHANNELS], [{"daemon-gap": 1}] * 2)
            self.take_all()
        self.check()
        self.start_load()

    def take_all(self):
        self.taken = collections.Counter(dict.fromkeys(CHANNELS, self.events), k=self.calls)

    def check(self):
        found = {name: sum(self.totals(name).values()) + self.taken[name] for name in CHANNELS}
        found["all"] = sum(self.totals("all", session="t").values())
        self.assertEqual(found, dict.fromkeys(found, self.events))
        self.assertEqual(sum(self.totals("k").values()) + self.taken["k"], self.calls)
        self.assertEqual(self.drops("all", session="t"), {})

    def run_seed(self, seed):
        self.random = random.Random(seed)
        self.events, self.calls, self.taken, self.workers = 0, 0, collections.Counter(), []
        self.calm = threading.Event()
        self.pool = self.enterContext(concurrent.futures.ThreadPoolExecutor(1))
        self.addCleanup(self.calm.set)
        self.configure()
        self.start_load()
        steps = {self.disturb_worker: 2, self.reset: 2, self.kill_consumer: 1,
                 self.kill_consumer_during_a_reset: 2, self.kill_daemon_and_workers: 4,
                 self.kill_daemon_as_it_recovers: 1, self.kill_daemon_during_a_clear: 1,
                 self.kill_daemon_during_a_reset: 1}
        for step in self.random.choices(list(steps), list(steps.values()), k=STEPS):
            step()
        self.stop_load()
        for worker in self.workers:
            worker.kill()
        self.wait_for_retirement()
        self.check()
        self.stop_daemon()
        self.start_daemon()
        self.check()


for number in range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1):
    setattr(Chaos, f"test_the_totals_are_exact_with_seed_{number}",
            lambda self, seed=number: self.run_seed(seed))
