"""Private namespaces, so that root's peers neither meet the machine's own nor leave anything."""

import contextlib
import ctypes
import os
import subprocess

from rig import Unavailable

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000

libc = ctypes.CDLL(None, use_errno=True)


def mount(*arguments):
    result = subprocess.run(["mount", "--no-mtab", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        raise Unavailable(result.stderr.strip().splitlines()[0])


@contextlib.contextmanager
def private_mounts(mounts):
    """For the block, this process has {directory: file system type} mounted, and no network."""
    if os.geteuid() != 0:
        raise Unavailable("needs root")
    with contextlib.ExitStack() as stack:
        before = [stack.enter_context(open(f"/proc/self/ns/{kind}")) for kind in ("mnt", "net")]
        if libc.unshare(CLONE_NEWNS | CLONE_NEWNET) < 0:
            raise Unavailable(f"cannot make a namespace: {os.strerror(ctypes.get_errno())}")
        stack.callback(os.chdir, os.getcwd())
        for namespace in before:
            stack.callback(libc.setns, namespace.fileno(), 0)
        mount("--make-rprivate", "/")
        for directory, kind in mounts.items():
            if kind == "tmpfs" or not os.path.ismount(directory):
                mount("-t", kind, kind, directory)
        yield
