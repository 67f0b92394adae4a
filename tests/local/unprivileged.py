"""Runs commands as an ordinary user, also when the tests run as root."""

import os
import stat
import sys
from pathlib import Path

import trimtab.local
from trimtab.controller.controlplane.binaries import binary, cache_directory

USER = os.geteuid() or 65534

_DROP_ROOT = f"""
import os, sys
os.setgroups([])
os.setgid({USER})
os.setuid({USER})
os.execv(sys.argv[1], sys.argv[1:])
"""


def without_root(command, home):
    """`command`, to be run as `USER`, who is given the directory `home`."""
    if os.geteuid():
        return command
    os.chown(home, USER, USER)
    checkout = Path(trimtab.local.__file__).parent.parent
    programs = [sys.base_prefix, sys.prefix, checkout, cache_directory(), binary("etcd").parent]
    # These may lie in directories closed to others. A private view shows them, and no more.
    needed = sorted(Path(each).resolve() for each in [*programs, home])
    view = [binary("bwrap"), "--dev-bind", "/", "/", "--chdir", home]
    for closed in {_first_closed(each) for each in needed} - {None}:
        view += ["--tmpfs", closed]
    for path in needed:
        view += ["--dir", path, "--bind", path, path]
    view += ["--setenv", "XDG_CACHE_HOME", cache_directory().parent.resolve()]
    view += ["--setenv", "HOME", home]
    return [*view, sys.executable, "-c", _DROP_ROOT, *command]


def _first_closed(path):
    parents = reversed(path.parents)
    return next((each for each in parents if not each.stat().st_mode & stat.S_IXOTH), None)
