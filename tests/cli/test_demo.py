import os
import re

from tests.cli.support import output_of
from tests.local.support import processes_naming


def test_the_demo_trains_on_two_pods_and_leaves_nothing(tmp_path):
    output = output_of("demo", env=os.environ | {"TMPDIR": str(tmp_path)})
    assert re.search(r"digits-node-0-0 +rank 0 of 2 holds 719 of 1437 training rows", output)
    assert re.search(r"digits-node-0-1 +rank 1 of 2 holds 718 of 1437 training rows", output)
    assert output.index("round 1/60") < output.index("round 60/60") < output.index("Complete")
    [accuracy] = re.findall(r"^digits: held-out accuracy (\S+) \(\d+ of 360 images\)", output, re.M)
    assert 0.93 < float(accuracy) <= 1
    assert not processes_naming(tmp_path)
    assert not list(tmp_path.iterdir())
