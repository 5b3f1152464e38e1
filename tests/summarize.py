"""Adds up the single cases in meson's testlog.json files, and prints "N passed, N failed"."""

import collections
import json
import re
import sys

TAP_CASE = re.compile(r"^(not )?ok\b(.*?)(?:# *SKIP\b *(.*))?$", re.MULTILINE | re.IGNORECASE)
# Check cannot skip, so such a test says why and then passes.
CHECK_SKIP = re.compile(r"^(?:SKIP|skipped:) (.*)$", re.MULTILINE)
CHECK_TOTALS = re.compile(r"^\d+%: Checks: (\d+), Failures: (\d+), Errors: (\d+)$", re.MULTILINE)


def count_tap(output):
    counts = collections.Counter()
    for case in TAP_CASE.finditer(output):
        failed, name, reason = case.groups()
        outcome = "failed" if failed else "passed" if reason is None else "skipped"
        counts[outcome] += 1
        if outcome != "passed":
            print(f"{outcome}: {name.strip('0123456789- ')}" + (f": {reason}" if reason else ""))
    return counts


def count_check(record):
    output = record["stdout"] + record.get("stderr", "")
    counts = collections.Counter()
    for totals in CHECK_TOTALS.finditer(output):
        checks, failures, errors = map(int, totals.groups())
        counts.update(passed=checks - failures - errors, failed=failures + errors)
    for reason in CHECK_SKIP.findall(output) if counts else []:
        print(f"skipped: {reason}")
        counts.update(passed=-1, skipped=1)
    return counts


def count_program(record):
    """A program that reports no cases is one; one that fails outside its cases is one more."""
    counts = count_tap(record["stdout"]) or count_check(record)
    if record["result"] not in ("OK", "SKIP"):
        print(f"failed: {record['name']}: {record['result']}, status {record['returncode']}")
        counts["failed"] = max(counts["failed"], 1)
    elif not counts and record["result"] == "OK":
        counts["passed"] = 1
    elif not counts:
        print(f"skipped: {record['name']}: {record['stdout'].removeprefix('skipped: ').strip()}")
        counts["skipped"] = 1
    return counts


def main(paths):
    counts = collections.Counter()
    for path in paths:
        try:
            with open(path, encoding="utf-8") as log:
                records = [json.loads(line) for line in log]
        except (OSError, ValueError):
            records = []
        if not records:
            print(f"failed: no results in {path}")
            counts["failed"] += 1
        for record in records:
            counts += count_program(record)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
