"""A base for tests that run the last release, as installed in the prefix TALLY_TEST_RELEASE.

`./dev upgrade` builds one. What runs with env=RELEASE is the release's program.
"""

import os
import unittest
from pathlib import Path

import harness
from restarts import RestartTest

PREFIX = Path(os.environ.get("TALLY_TEST_RELEASE", "")).resolve()
RELEASE = {"PATH": os.pathsep.join(map(str, [PREFIX / "bin", harness.PROGRAM_FOLDERS[-1],
                                             os.environ["PATH"]]))}

needs_release = unittest.skipUnless(os.environ.get("TALLY_TEST_RELEASE"),
                                    "needs the last release, which ./dev upgrade builds")


def library_folder():
    [library] = PREFIX.glob("lib*/**/libtally.so")
    return library.parent


class ReleaseTest(RestartTest):
    daemon_options = None
