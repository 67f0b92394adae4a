"""`kubectl logs`."""

import re
import subprocess
from datetime import UTC, datetime, timedelta

from tests.local.support import mount, shell
from trimtab.local.kubelet.logs import Log

SHARED = [mount("shared", "/shared")]


def test_options_choose_what_is_shown(ns):
    ns.start("pod", shell("echo one; echo two >&2; printf three"))
    assert ns.output("pod") == "one\ntwo\nthree"
    assert ns.logs("pod", "--tail=2") == "two\nthree"
    assert ns.logs("pod", "--limit-bytes=5", "--since=1h") == "one\nt"
    assert ns.logs("pod", "--since-time=2200-01-01T00:00:00Z") == ""
    assert re.fullmatch(r"\d{4}-\S+Z three", ns.logs("pod", "--tail=1", "--timestamps"))
    assert "previous terminated container" in ns.kubectl("logs", "pod", "--previous", fails=True)


def test_following_gives_lines_as_they_come_and_ends_with_the_container(ns, shared):
    directory, fields = shared
    script = "echo first; until test -e /shared/go; do sleep 0.1; done; echo second"
    ns.start("pod", shell(script, volumeMounts=SHARED), **fields)
    ns.ready("pod")
    with subprocess.Popen(ns.command("logs", "-f", "pod"), stdout=subprocess.PIPE) as follower:
        first = follower.stdout.readline()
        (directory / "go").touch()
        assert (first, follower.stdout.read()) == (b"first\n", b"second\n")
    assert follower.returncode == 0


def test_previous_is_the_run_before_the_restart(ns, shared):
    _, fields = shared
    script = "mkdir /shared/once 2> /dev/null && echo crashed && exit 1; echo recovered"
    ns.start("pod", shell(script, volumeMounts=SHARED), restartPolicy="OnFailure", **fields)
    assert ns.output("pod") == "recovered\n"
    assert ns.logs("pod", "--previous") == "crashed\n"


async def test_any_bytes_come_back_unchanged_however_they_were_cut(tmp_path):
    output = bytes(range(256)) * 9 + b"\n\n" + b"x" * 100_000 + b"\r50%\r100%"
    log = Log(tmp_path / "log")
    for start in range(0, len(output), 777):
        log.write(output[start : start + 777])
    log.close()
    assert b"".join([part async for part in log.read(follow=True)]) == output


async def test_the_rest_of_a_line_that_began_before_since_has_no_timestamp(tmp_path):
    log = Log(tmp_path / "log")
    log.write(b"x" * 20_000)
    since = datetime.now(UTC) + timedelta(microseconds=1)
    while datetime.now(UTC) < since:
        pass
    log.write(b"rest\nnext\n")
    log.close()
    output = b"".join([part async for part in log.read(since=since, timestamps=True)])
    assert re.fullmatch(rb"rest\n\S+Z next\n", output)
