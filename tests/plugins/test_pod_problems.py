from pathlib import Path

import pytest

from trimtab.apis.core.v1 import Pod
from trimtab.plugins.crash_logs import blames_a_peer, error_in
from trimtab.plugins.pod_problems import crashed, pod_problems

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    fit()\n'
RANKS = "".join(
    f"[rank{rank}]: {line}\n"
    for rank, error in ((1, "ValueError: no rows"), (0, "RuntimeError: Connection closed by peer"))
    for line in (*TRACEBACK.splitlines(), error)
)
# The form in which torchrun ends. tests/engines has the real program.
TORCHRUN = f"""\
E0101 00:00:00.000000 1 site-packages/torch/distributed/elastic/api.py:1] failed (exitcode: 1)
{TRACEBACK}torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
  rank      : 0 (local_rank: 0)
Root Cause (first observed failure):
[0]:
  time      : 2026-01-01_00:00:00
  host      : localhost
  rank      : 1 (local_rank: 1)
====
"""


@pytest.mark.parametrize(
    ("log", "told"),
    [
        (f"{TRACEBACK}ValueError: no rows\nloading data\n", "ValueError: no rows"),
        (f"{TRACEBACK}loading data\na.b.OwnError: no rows\n", "a.b.OwnError: no rows"),
        (f"{TRACEBACK}KeyError: 1\n\n{TRACEBACK}OSError: full\nbye", "OSError: full"),
        ("KeyError: is only a word here\nout of memory\n\n", "out of memory"),
        ("", "Error"),
        (RANKS + TORCHRUN, "rank 1: ValueError: no rows"),
        (f"{TRACEBACK}KeyError: 1\n{TORCHRUN}", "rank 1: KeyError: 1"),
        (f"giving up\n{TORCHRUN}", "rank 1: giving up"),
        (TORCHRUN[-300:], "rank 1: see its log"),
        (f"refused: http://node/token{'f' * 64}/sedna", "refused: http://node/sedna"),
        (
            f"{TRACEBACK}ModuleNotFoundError: No module named 'sklearn'",
            "ModuleNotFoundError: No module named 'sklearn' "
            "(of trimtab's images, only the full one has it)",
        ),
    ],
)
def test_a_crash_is_told_by_its_error_and_not_by_a_stray_line(log, told):
    end = {"terminated": {"exitCode": 1, "reason": "Error", "message": log}}
    pod = Pod.from_dict({"status": {"containerStatuses": [{"name": "a", "state": end}]}})
    assert list(pod_problems(pod)) == [f"exited with 1: {told}"]


def captured(name):
    """The output of torchrun 2.13 with two ranks on Gloo, of which rank 1 raises or is killed."""
    return (Path(__file__).parent / "torchrun" / f"{name}.txt").read_text()


def test_torchruns_real_output_gives_the_first_rank_and_its_traceback():
    error, lines = error_in(captured("raise"))
    assert error == "rank 1: ValueError: no rows"
    assert lines[-3:] == [
        '  File "/t.py", line 6, in <module>',
        '    raise ValueError("no rows")',
        "ValueError: no rows",
    ]


def test_a_rank_that_was_killed_is_not_given_its_peers_error():
    error, lines = error_in(captured("kill"))
    assert (error, lines[-1]) == ("rank 1: killed by signal 9", "loading data")
    assert (blames_a_peer(captured("kill")), blames_a_peer(error)) == (True, False)


def test_what_was_stopped_or_has_recovered_has_not_crashed():
    def pod(phase, main, *, earlier=0, **metadata):
        def status(name, code):
            return {"name": name, "state": {"terminated": {"exitCode": code}}}

        own = status("main", main) | {"lastState": {"terminated": {"exitCode": earlier}}}
        statuses = {"containerStatuses": [own], "initContainerStatuses": [status("sidecar", 143)]}
        spec = {"initContainers": [{"name": "sidecar", "restartPolicy": "Always"}]}
        return Pod.from_dict(
            {"metadata": metadata, "spec": spec, "status": statuses | {"phase": phase}}
        )

    going = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    assert not crashed([pod("Succeeded", 0, earlier=1), pod("Failed", 143, **going)])
    assert len(crashed([pod("Failed", 1), pod("Failed", 143, earlier=1, **going)])) == 2
