"""A test of each ready rule, on work of a known size from programs/known-work.c.

test_ready_rules.py runs these on this machine's kernel, and tests/vm/test_shelf.py on Debian's. So
they reach the machine only through a shell.
"""

import json
import os
import re
from pathlib import Path

# As in known-work.c.
TIMES = 12
SKIP = 77
MIB = 1 << 20
MILLISECOND = 1_000_000

# Some rules count the whole machine, where these tell this test's events from all others.
NAME = f"known{os.getpid()}"
ADDRESS = "127.{}.{}.{}".format(*(os.getpid() + (1 << 22)).to_bytes(3, "big"))
PORT = 10000 + os.getpid() % 20000
SERVER = f"{ADDRESS}:{PORT}"

# A probe on a copy of libc slows no other program. The rule finds it as the program does.
OWN_LIBC = """cp "$(ldd "$(command -v known-work)" | grep -o '/[^ ]*/libc[.]so[.]6')" lib
              export LD_LIBRARY_PATH=$PWD/lib"""

# Makes $cgroup, with 8 MiB and no swap, below the shell's own in version 1 or 2. In version 2 that
# cannot both have processes and hand out memory, unless it is the root.
SMALL_CGROUP = f"""
    own=$(sed -n 's|^[0-9]*:memory:|/sys/fs/cgroup/memory|p' /proc/self/cgroup)
    cgroup=${{own:-/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)}}/tally-test-{NAME}
    lack() {{ echo needs a memory cgroup of its own; exit {SKIP}; }}
    mkdir "$cgroup" || lack
    trap 'until rmdir "$cgroup" 2>/dev/null; do sleep 0.1; done' EXIT
    set_if() {{ [ -e "$cgroup/$1" ] && echo "$2" >"$cgroup/$1"; }}
    set_if memory.max 8M || set_if memory.limit_in_bytes 8M || lack
    set_if memory.swap.max 0 || set_if memory.swappiness 0 || true"""


def interrupts_by_name(text):
    """For each copy of /proc/interrupts in @text, the counts of its numbered lines."""
    tables = []
    for table in re.split(r"(?m)^ +CPU\d.*\n", text)[1:]:
        tables.append({})
        for counts, name in re.findall(r"(?m)^ *\d+:((?: +\d+\b)+) .* (\S+)$", table):
            tables[-1][name] = tables[-1].get(name, 0) + sum(map(int, counts.split()))
    return tables


def bcc_lines():
    """What the manual puts after `tallyctl run`, for each of bcc's tools."""
    page = Path(__file__).resolve().parents[2] / "docs/how-to/move-from-bcc.md"
    return re.findall(r"(?m)^\| [^|]+ \| `(--[^`]+)` \|", page.read_text())


def needs_kprobes(line):
    return bool(re.search("--k(ret)?probe", line))


class Cases:
    """For a unittest.TestCase that has shell()."""

    def shell(self, script):
        """The status and all the output of a bash script, in a folder that it may write to."""
        raise NotImplementedError

    def measure(self, rule, work, argument="", before="", after="", options="", may_drop=()):
        """Counts the work with `tallyctl run`."""
        status, output = self.shell(f"""mkdir -p lib
            {before}
            tallyctl run --rules={rule} {options} --format=json --output=report -- \\
                known-work {NAME} {work} {argument}
            {after}
            echo report:; cat report""")
        if status == SKIP:
            self.skipTest(output.strip().splitlines()[0])
        self.assertEqual(status, 0, output)
        self.printed, _, report = output.partition("report:\n")
        channels = json.loads(report)["channels"]
        self.found = [key for channel in channels for key in channel["keys"] if key["value"]]
        self.dropped = {drop["reason"]: drop["count"]
                        for channel in channels for drop in channel["drops"] if drop["count"]}
        # Something else on the machine may be half done as a rule begins.
        halves = {"unknown-entry", "unmatched-end"} if options == "-a" else {"unknown-entry"}
        self.assertLessEqual(set(self.dropped), {"kernel-miss", *halves, *may_drop})

    def check_lines(self, lines):
        """Each starts, with no complaint of an event or a field."""
        self.assertTrue(lines)
        complaints = {}
        for line in lines:
            status, output = self.shell(f"""mkdir -p lib; {OWN_LIBC}
                tallyctl run {line} --format=json --output=report -- true
                echo report:; cat report""")
            printed, _, report = output.partition("report:\n")
            if status or re.search("field|cannot|matches", printed + str(
                    json.loads(report)["warnings"])):
                complaints[line] = output[:1000]
        self.assertEqual(complaints, {})

    def total(self, metric, part="count", **labels):
        """Of the series with those labels. @part is a histogram's count or sum."""
        return sum(key["value"] for key in self.found if key["name"] == metric
                   and key["kind"] in ("counter", f"histogram-{part}")
                   and all(key["labels"].get(name) == str(value) for name, value in labels.items()))

    def expect(self, expected, metric, part="count", **labels):
        """@expected is a number or a range."""
        wanted = expected if isinstance(expected, range) else [expected]
        self.assertIn(self.total(metric, part, **labels), wanted,
                      f"{metric} {labels} in { {key['key']: key['value'] for key in self.found} }"
                      f", with the drops {self.dropped}")

    def but_for_misses(self, least, most=None):
        """The kernel skips an interrupt's event on a CPU that is running a BPF program."""
        return range(least - self.dropped.get("kernel-miss", 0), (most or least) + 1)

    def said(self, word):
        return int(re.search(rf"(?m)^{word} (\d+)$", self.printed)[1])

    def network_counter(self, prefix, name):
        names, values = re.findall(rf"(?m)^{prefix}: (.*)", self.printed)
        return int(dict(zip(names.split(), values.split()))[name])

    # ---- System calls

    def test_syscount(self):
        self.measure("syscount", "calls")
        self.expect(TIMES, "syscalls/sched_rr_get_interval")

    def test_syscall_latency(self):
        self.measure("syscall-latency", "naps")
        self.expect(TIMES, "clock_nanosleep")
        self.assertGreater(self.total("clock_nanosleep", "sum"), TIMES * 2 * MILLISECOND)

    def test_failing_syscalls(self):
        self.measure("failing-syscalls", "calls")
        self.expect(TIMES, "openat", procname=NAME, errno="ENOENT")

    def test_failing_opens(self):
        self.measure("failing-opens", "calls")
        self.expect(TIMES, "failing_opens", procname=NAME)
        self.expect(TIMES, "failing_opens", filename="/no/such/file", errno="ENOENT")

    def test_fsync_latency(self):
        self.measure("fsync-latency", "syncs")
        self.expect(2 * TIMES, "fsync_latency", procname=NAME)

    def test_futex_waits(self):
        self.measure("futex-waits", "futexes")
        self.expect(TIMES, "futex_waits", procname=NAME)
        self.assertGreater(self.total("futex_waits", "sum"), TIMES * MILLISECOND)

    def test_io_sizes(self):
        self.measure("io-sizes", "transfers")
        for metric in "read_size", "write_size":
            self.expect(TIMES, metric, procname=NAME)
            self.expect(TIMES * 3000, metric, "sum", procname=NAME)

    # ---- Tasks

    def test_execs(self):
        self.measure("execs", "tasks")
        self.expect(1 + 3, "execs")
        self.assertEqual({os.path.basename(key["labels"]["exe"]) for key in self.found},
                         {"known-work"})

    def test_forks(self):
        self.measure("forks", "tasks")
        self.expect(TIMES + 3, "new_processes", procname=NAME)
        self.expect(5, "new_threads", procname=NAME)

    def test_short_lived(self):
        """On a slow machine, the command itself lasts too long."""
        self.measure("short-lived", "tasks")
        self.expect(range(TIMES, TIMES + 2), "short_lived", procname=NAME)
        self.expect(3, "short_lived", procname="executed")

    def test_signals(self):
        self.measure("signals", "signals")
        self.expect(TIMES, "signals_sent")
        self.expect(TIMES, "signals_sent", procname=NAME, signal="SIGUSR1", to=NAME)
        self.expect(TIMES, "signals_received", thread=NAME, signal="SIGUSR1")
        self.expect(1, "signals_received", signal="SIGCHLD")

    def test_migrations(self):
        self.measure("migrations", "moves")
        self.expect(TIMES, "migrations", thread="pinned")

    def measure_naps(self, rule):
        """Some kernels emit no event in certain threads, so plain counts vouch for the round."""
        witnesses = ("--and --tracepoint=sched_switch --task=next_pid --key=arrivals "
                     "--and --tracepoint=sched_wakeup --task=pid --key=wakeups")
        for _ in range(10):
            self.measure(rule, "naps", options=witnesses)
            if min(self.total("arrivals"), self.total("wakeups")) >= TIMES:
                return
        self.fail(f"the kernel never reported all the naps: {self.found}")

    def test_runqlat(self):
        self.measure_naps("runqlat")
        self.expect(self.but_for_misses(TIMES, self.said("switches") + TIMES), "runqlat")

    def test_cpudist(self):
        self.measure_naps("cpudist")
        self.expect(range(TIMES - 1, self.said("switches") + TIMES), "cpudist")

    def test_offcputime(self):
        """A busy machine may take some of a nap's time before the task has left its CPU."""
        self.measure("offcputime", "naps")
        self.assertGreater(self.total("offcputime", procname=NAME), TIMES * MILLISECOND)

    def test_profile(self):
        """A fifth of a second at 99 Hz. A hypervisor can withhold ticks, or add time."""
        self.measure("profile", "spin")
        self.expect(range(5, 60), "profile", procname=NAME)

    # ---- libc

    def test_dns_latency(self):
        self.measure("dns-latency", "lookups", before=OWN_LIBC)
        self.expect(3 * TIMES, "dns_latency", procname=NAME)

    def test_malloc_sizes(self):
        self.measure("malloc-sizes", "allocations", before=OWN_LIBC)
        self.expect(TIMES, "malloc_size", procname=NAME)
        self.expect(TIMES * 100000, "malloc_size", "sum", procname=NAME)

    # ---- Memory

    def test_page_faults(self):
        """The program's start takes some too."""
        self.measure("page-faults", "faults")
        self.expect(range(4000, 4200), "minor_faults")

    def test_machine(self):
        self.measure("machine", "faults")
        self.expect(range(4000, 4200), "page-faults")

    def test_page_cache(self):
        """The file system's own blocks count too, though a first run has read most of them."""
        self.measure("page-cache", "caching", before="known-work first caching")
        for metric in "added", "dirtied", "removed":
            self.expect(range(TIMES, 4 * TIMES), f"page_cache_{metric}")

    def test_oom_kills(self):
        self.measure("oom-kills", "hogs", '"$cgroup"', before=SMALL_CGROUP)
        self.expect(2, "oom_kills", victim=NAME)

    def test_reclaim(self):
        """It reads 24 MiB, of which at most 8 can stay."""
        self.measure("reclaim", "read-in-cgroup", '"$cgroup"', before=SMALL_CGROUP)
        page = self.said("page")
        self.expect(range(16 * MIB // page, 48 * MIB // page), "cgroup_reclaimed", procname=NAME)
        self.assertGreater(self.total("cgroup_reclaim", procname=NAME), 0)

    # ---- Disks and interrupts

    def test_biosize(self):
        self.measure("biosize", "requests")
        disk = f"loop{self.said('loop')}"
        # Only later kernels mark a direct read as synchronous.
        reading = "RS" if self.total("biosize", operation="RS") else "R"
        self.expect(TIMES * 4096, "biosize", "sum", dev=disk, operation=reading)
        self.expect(TIMES * 8192, "biosize", "sum", dev=disk, operation="WS")

    def test_biolatency(self):
        """The machine's other disks have requests in flight, and a busy one turns some away."""
        self.measure("biolatency", "requests", may_drop=["unmatched-end", "displaced-beginning"])
        self.expect(self.but_for_misses(2 * TIMES), "biolatency", dev=f"loop{self.said('loop')}")

    def test_hardirqs(self):
        """The kernel's own counts, from inside the run and from around it, are the bounds."""
        self.measure("hardirqs", "interrupts", options="-a",
                     before="cat /proc/interrupts", after="cat /proc/interrupts")
        first, begun, ended, last = interrupts_by_name(self.printed)
        name = max(begun, key=lambda name: ended[name] - begun[name], default=None)
        if not name or ended[name] == begun[name]:
            self.skipTest("needs a disk that interrupts")
        self.expect(self.but_for_misses(ended[name] - begun[name], last[name] - first[name]),
                    "hardirqs", handler=name)

    def test_softirqs(self):
        """Each datagram takes one, and the kernel's own count around the run bounds the rest."""
        self.measure("softirqs", "datagrams", SERVER, options="-a",
                     before="cat /proc/softirqs", after="cat /proc/softirqs")
        first, last = (sum(map(int, counts.split()))
                       for counts in re.findall("NET_RX:(.*)", self.printed))
        self.expect(range(TIMES, last - first + 1), "softirqs", kind="NET_RX")

    # ---- The network

    def test_tcp_connects(self):
        self.measure("tcp-connects", "connections", SERVER)
        self.expect(TIMES + 3, "tcp_connects", procname=NAME, peer=ADDRESS, port=PORT)
        self.expect(TIMES, "tcp_connect_latency", port=PORT, outcome="TCP_ESTABLISHED")
        self.expect(3, "tcp_connect_latency", port=PORT, outcome="TCP_CLOSE")

    def test_tcp_accepts(self):
        self.measure("tcp-accepts", "connections", SERVER)
        self.expect(TIMES, "tcp_accept_queue", port=PORT, backlog=50)
        self.expect(sum(range(TIMES)), "tcp_accept_queue", "sum", port=PORT)

    def test_tcp_lifetimes(self):
        for work in "connections", "farewells":
            self.measure("tcp-lifetimes", work, SERVER)
            self.expect(TIMES, "tcp_outgoing_lifetime", port=PORT)
            self.expect(TIMES, "tcp_incoming_lifetime", port=PORT)

    def test_tcp_resets(self):
        """The clients send theirs, and receive those of the closed port."""
        self.measure("tcp-resets", "connections", SERVER)
        self.expect(TIMES, "tcp_resets_sent", peer=ADDRESS)
        self.expect(3, "tcp_resets_received", peer=ADDRESS)

    def test_tcp_rtt(self):
        """A client receives the server's byte, and perhaps an acknowledgement before it."""
        self.measure("tcp-rtt", "connections", SERVER)
        self.expect(range(TIMES, 2 * TIMES + 1), "tcp_rtt", peer=ADDRESS)

    def test_tcp_retransmits(self):
        self.measure("tcp-retransmits", "losses", SERVER)
        resent = self.network_counter("Tcp", "RetransSegs")
        self.assertGreaterEqual(resent, TIMES)
        self.expect(self.but_for_misses(resent), "tcp_retransmits", peer=ADDRESS,
                    state="TCP_ESTABLISHED")

    def test_listen_overflows(self):
        self.measure("listen-overflows", "overflows", SERVER, before=f"""
            [ -e /sys/bus/event_source/devices/kprobe ] ||
                {{ echo the kernel has no kprobes; exit {SKIP}; }}""")
        overflows = self.network_counter("TcpExt", "ListenOverflows")
        self.assertGreaterEqual(overflows, TIMES)
        self.expect(overflows, "listen_overflows", port=PORT)

    def test_tcp_drops(self):
        self.measure("tcp-drops", "bad-checksums", SERVER)
        self.expect(TIMES, "tcp_drops", reason="TCP_CSUM")

    def test_packet_drops(self):
        self.measure("packet-drops", "bad-checksums", SERVER)
        self.expect(TIMES, "packet_drops", reason="TCP_CSUM", function="tcp_v4_rcv")

    def test_net_traffic(self):
        """A datagram has 8 bytes of UDP's, 20 of IP's, and on its way out 14 of Ethernet's."""
        self.measure("net-traffic", "datagrams", SERVER)
        self.expect(TIMES * 1042, "packets_sent", "sum", interface=NAME)
        self.expect(TIMES * 1028, "packets_received", "sum", interface=NAME)
