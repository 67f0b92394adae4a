import pytest

from trimtab.apis.core.v1 import Pod
from trimtab.plugins.pod_problems import pod_problems

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    fit()\n'


@pytest.mark.parametrize(
    ("log", "told"),
    [
        (f"{TRACEBACK}ValueError: no rows\nloading data\n", "ValueError: no rows"),
        (f"{TRACEBACK}loading data\na.b.OwnError: no rows\n", "a.b.OwnError: no rows"),
        (f"{TRACEBACK}KeyError: 1\n\n{TRACEBACK}OSError: full\nbye", "OSError: full"),
        ("KeyError: is only a word here\nout of memory\n\n", "out of memory"),
        ("", "Error"),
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
