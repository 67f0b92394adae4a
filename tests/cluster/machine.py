"""What the machine must offer, and what is kept from changing on it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from trimtab.controller import TrimtabError

MEMORY_GIB = 12
_PROGRAMS = {
    "util-linux": ["unshare", "nsenter", "setpriv", "findmnt"],
    "iproute2": ["ip"],
    "apt": ["apt-get", "dpkg"],
    "perl": ["perl"],
    "wget": ["wget"],
}
# Each is tried in namespaces of its own.
_ABILITIES = {
    "the kernel's tmpfs and overlay file systems": "mount -t tmpfs x /tmp && cd /tmp && "
    "mkdir a b c d && mount -t overlay -o lowerdir=a,upperdir=b,workdir=c x d",
    "the kernel's bridges": "ip link add x type bridge",
    "the kernel's veth devices": "ip link add x type veth peer name y",
    "the kernel's br_netfilter module": "test -e /proc/sys/net/bridge/bridge-nf-call-iptables",
}


def run(*command, **options):
    """The output of a command that must succeed."""
    words = [str(each) for each in command]
    done = subprocess.run(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if done.returncode:
        last_lines = "\n".join(done.stdout.splitlines()[-30:])
        raise TrimtabError(f"{' '.join(words)} exited with {done.returncode}:\n{last_lines}")
    return done.stdout


def missing():
    if sys.platform != "linux":
        return ["Linux"]
    lacks = [
        f"the program {name}, from the package {package}"
        for package, names in _PROGRAMS.items()
        for name in names
        if not shutil.which(name)
    ]
    if os.geteuid():
        lacks.append("root")
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < MEMORY_GIB * 2**30:
        lacks.append(f"{MEMORY_GIB} GiB of memory, in which the nodes keep their files")
    if lacks:
        return lacks
    if not _succeeds("true"):
        return ["the right to make namespaces (CAP_SYS_ADMIN), which most containers do not have"]
    return [ability for ability, script in _ABILITIES.items() if not _succeeds(script)]


def protect_settings():
    """Make the machine's cgroups and sysctls read-only, or a kubelet would change them."""
    assert os.getpid() == 1
    # Without `bind`, the file system itself would turn read-only, for the machine too.
    for point in run("findmnt", "-Rnro", "TARGET", "/sys").split():
        run("mount", "-o", "remount,bind,ro", point)
    run("mount", "--bind", "/proc/sys", "/proc/sys")
    run("mount", "-o", "remount,bind,ro", "/proc/sys")


def allow_network_settings():
    """These belong to the network namespace, which must be a new one."""
    assert not Path("/proc/net/route").read_text().splitlines()[1:]
    run("mount", "--bind", "/proc/sys/net", "/proc/sys/net")
    run("mount", "-o", "remount,bind,rw", "/proc/sys/net")


def _succeeds(script):
    namespaces = ["--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup", "--fork"]
    command = ["unshare", *namespaces, "sh", "-c", script]
    return subprocess.run(command, capture_output=True).returncode == 0
