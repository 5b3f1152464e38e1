#!/usr/bin/env python3
"""Runs one file of system tests, and reports in TAP.

    tests/system/tap.py test_counting [PART_OF_A_NAME...]

TALLY_TEST_BUILD names the build directory, if that is not build/.
"""

import sys
import unittest


class TapResult(unittest.TestResult):
    """Prints one line for each test, however many of its subtests and cleanups fail."""

    def __init__(self):
        super().__init__()
        self.lines = 0
        self.all_passed = True
        self.running = False

    def startTest(self, test):
        super().startTest(test)
        self.running = True

    def stopTest(self, test):
        super().stopTest(test)
        self.running = False
        self.report(test)

    # These two also come between tests, from setUpClass() and its like.
    def addError(self, test, err):
        super().addError(test, err)
        if not self.running:
            self.report(test)

    def addSkip(self, test, reason):
        super().addSkip(test, reason)
        if not self.running:
            self.report(test)

    def report(self, test):
        problems = self.errors + self.failures
        self.lines += 1
        line = f"ok {self.lines} {test.id()}"
        if problems:
            line = f"not {line}"
        elif self.skipped:
            line += f" # SKIP {self.skipped[0][1]}"
        print(line, flush=True)
        for part, trace in problems:
            print(f"---- {part.id()}\n{trace}", file=sys.stderr, flush=True)
        self.all_passed = self.all_passed and not problems
        self.errors, self.failures, self.skipped = [], [], []


def main(module, *parts):
    sys.dont_write_bytecode = True
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{part}*" for part in parts] or None
    result = TapResult()
    loader.loadTestsFromName(module).run(result)
    print(f"1..{result.lines}")
    return 0 if result.lines and result.all_passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
