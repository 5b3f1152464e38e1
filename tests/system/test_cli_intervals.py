"""show-maps --interval, and what show-maps does on a terminal."""

import contextlib
import fcntl
import os
import re
import termios

import harness


class Intervals(harness.TallyTest):
    @contextlib.contextmanager
    def interval(self, *options):
        """Holds tallyctl between two readings. self.text is then all that it printed after.

        Its heading comes after the first reading, and finds the pipe full.
        """
        heading = "Session s (started)\n"
        reader, writer = os.pipe()
        output = self.enterContext(open(reader, **harness.TEXT))
        with open(writer, "wb", buffering=0) as pipe:
            filler = pipe.write(b"\n" * fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
            watcher = self.spawn("tallyctl", "show-maps", "--interval=0.05", "--count=1", *options,
                                 stdout=pipe)
        self.eventually(lambda: harness.blocked_call(watcher.pid)[1:4:2], [1, len(heading)])
        yield
        self.assertEqual(output.read(filler + len(heading)).lstrip(), heading)
        harness.wait_for_exit(watcher.pid)
        self.text = output.read()
        self.assertEqual(watcher.wait(), 0)

    def deltas(self):
        return [int(delta) for delta in re.findall(r"^pings +(-?\d+) ", self.text, re.MULTILINE)]

    def test_an_interval_has_its_delta_and_rate_and_resets_nothing(self):
        self.count_pings()
        self.emit("ping", 5)
        with self.interval():
            self.emit("ping", 1000)
        seconds = float(re.search(r", ([\d.]+) s to ", self.text)[1])
        rate = float(re.search(r"pings +1000 +([\d.]+)", self.text)[1])
        # Both are rounded to hundredths.
        self.assertTrue(1000 / (rate + 0.005) - 0.005 <= seconds <= 1000 / (rate - 0.005) + 0.005,
                        self.text)
        self.assertEqual(self.totals(), {"pings": 1005})

    def test_the_past_of_a_process_that_dies_is_not_counted_again(self):
        self.count_pings("--buffer-ownership=process")
        dying, living = self.launch("ping", 100), self.launch("ping", 200)
        with self.interval("--per=owner"):
            dying.do("ping", 3)
            dying.kill()
            living.do("ping", 20)
            self.wait_for_retirement(living=1)
        self.assertEqual(self.deltas(), [20, 3])

    def test_a_dropped_process_is_no_fall(self):
        self.count_pings("--buffer-ownership=process", "--dead-process-policy=drop")
        dying = self.launch("ping", 100)
        with self.interval():
            dying.kill()
            self.wait_for_retirement()
        self.assertEqual(self.deltas(), [0])

    def test_a_wrap_is_no_fall_even_if_its_process_then_dies(self):
        self.session("--value-type=signed-int-32", "--buffer-ownership=process")
        self.count("pings", "app:sample", "--amount=s")
        near_the_top = ("cpu", min(os.sched_getaffinity(0)), "value", 2**31 - 1)
        dying, living = self.launch(*near_the_top), self.launch(*near_the_top)
        with self.interval("--per=owner"):
            living.do("value", 7)
            dying.do("value", 9)
            dying.kill()
            self.wait_for_retirement(living=1)
        self.assertEqual(self.deltas(), [7, 9])

    def test_a_clear_is_noticed_even_if_the_value_grows_back(self):
        self.count_pings()
        self.emit("ping", 5)
        with self.interval():
            self.ctl("clear")
            self.emit("ping", 8)
        self.assertEqual(self.deltas(), [8])
        self.assertIn("since a clear", self.text)

    def test_a_gauge_that_falls_is_no_clear(self):
        self.session()
        self.count("pings", "app:sample", "--amount=s", "--gauge")
        self.emit("value", 7)
        with self.interval():
            self.emit("value", -5)
        self.assertRegex(self.text, r"KEY +LEVEL\npings +2\n")
        self.assertNotIn("clear", self.text)

    def test_a_maximum_is_a_level_and_a_sum_of_doubles_is_not(self):
        self.session()
        self.count("most", "app:sample", "--max=d")
        self.count("sum", "app:sample", "--amount=d")
        self.emit("sample", 1, 0, 0, 7.25, "=")
        with self.interval():
            self.emit("sample", 1, 0, 0, 0.5, "=")
        self.assertRegex(self.text, r"\nmost +7.25  maximum\nsum +0.5 +[\d.]+\n")

    def test_a_series_that_leaves_and_returns_is_counted_once(self):
        self.session("--max-key-count=2", "--min-idle=0")
        self.count("k", "app:sample", "--by=text")
        self.emit("sample", 100, 0, 0, 0, "a", "sample", 50, 0, 0, 0, "b")
        with self.interval():
            for text in "bxyza":
                self.emit("text", text)
                self.totals()
        deltas = dict(re.findall(r'^k{\w+="(\w+)"} +(-?\d+) ', self.text, re.MULTILINE))
        expired = re.search(r"Expired from k: \d+ series, total (\d+)\n", self.text)[1]
        self.assertEqual(deltas["a"], "1")
        self.assertEqual(sum(map(int, deltas.values())) + int(expired), 5)

    def test_percentiles_are_those_of_the_interval_even_if_a_process_dies(self):
        self.session("--buffer-ownership=process")
        self.count("h", "app:sample", "--histogram=s")
        dying = self.launch("sample", 1000, 17, 0, 0, "=")
        with self.interval():
            dying.do("sample", 9, 20, 0, 0, "=", "value", 30)
            dying.kill()
            self.wait_for_retirement()
        self.assertIn("mean 21.0, max 30, p50 20, p90 20, p99 30\n", self.text)

    def test_histograms_and_drops_are_those_of_the_interval(self):
        self.session("--max-key-count=1")
        self.count("h", "app:sample", "--histogram=s", "--by=text")
        self.emit("sample", 2, 1, 0, 0, "a", "sample", 1, 99, 0, 0, "b")
        with self.interval():
            self.emit("sample", 1, 1, 0, 0, "a", "sample", 2, 99, 0, 0, "b")
        self.assertRegex(self.text, r'h{text="a"}: count 1, rate [\d.]+/s, sum 1,')
        self.assertRegex(self.text, r'h{overflow="true"}: count 2, rate [\d.]+/s, sum 198,')
        self.assertIn("Dropped 2 events: map full", self.text)

    def test_bad_options_are_refused(self):
        self.session()
        for options, cause in [(["--interval=0"], "seconds from"), (["--interval=nan"], "'nan'"),
                               (["--interval="], "interval"), (["--count=1"], "needs --interval"),
                               (["--interval=1", "--reset"], "--reset"),
                               (["--interval=1", "--count=0"], "--count"),
                               (["--interval=1", "--channel=nope"], "no channel")]:
            self.assertIn(cause, self.refused("show-maps", *options))


class Terminal(harness.TallyTest):
    def shown(self, columns, **env):
        reader, writer = os.openpty()
        self.addCleanup(os.close, reader)
        termios.tcsetwinsize(writer, (24, columns))
        self.ctl("show-maps", stdout=writer, env={"TERM": "xterm"} | env)
        os.close(writer)
        text = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                text += chunk
        return text.decode().replace("\r", "")

    def test_long_keys_wrap_and_lose_nothing(self):
        self.session()
        keys = ["x" * 50 + "中" * 20 + "\x1b" * 9 + end for end in "ab"]
        for key in keys:
            self.ctl("add-value", "-c", "c", "-k", key, "--amount=12345")
        table = self.shown(30, NO_COLOR="1").split("VALUE\n")[1]
        for line in table.splitlines():
            self.assertLessEqual(len(line) + line.count("中"), 30)
        self.assertEqual(re.sub(r"\s|12345", "", table), "".join(keys).replace("\x1b", r"\x1b"))

    def test_bars_shrink_to_fit(self):
        self.session()
        self.count("h", "app:sample", "--histogram=s")
        self.emit("value", 1, "value", 1000, "value", 1000)
        lines = self.shown(36, NO_COLOR="1").splitlines()
        self.assertLessEqual(max(map(len, lines)), 36)
        short, tall = [line.count("█") for line in lines if "█" in line]
        self.assertEqual(short, (tall + 1) // 2)

    def test_colour_is_only_for_a_terminal_that_wants_it(self):
        self.count_pings()
        self.count("h", "app:sample", "--histogram=s")
        self.emit("value", 1)
        coloured, plain = self.shown(80), self.ctl("show-maps", env={"TERM": "xterm"})
        self.assertIn("\x1b[36m█", coloured)
        self.assertEqual(re.sub(r"\x1b\[\d+m", "", coloured), plain)
        self.assertEqual(self.shown(80, NO_COLOR="1"), plain)
        self.assertEqual(self.shown(80, TERM="dumb"), plain)
