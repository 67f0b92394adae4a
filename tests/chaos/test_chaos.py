"""The faults that take no long wait, on a few objects."""

from tests.chaos import faults
from tests.chaos.run import run

QUICK = [
    faults.leader_stopped,
    faults.api_server_restarted,
    faults.storm_of_5xx,
    faults.rights_withdrawn,
    faults.webhook_certificate_replaced,
    faults.object_of_1_mib,
]


async def test_a_small_fleet_survives(tmp_path, record_measurement):
    recoveries = [each async for each in run(QUICK, tmp_path, size=20, seconds=1, seed=0)]
    assert [each.fault for each in recoveries] == [each.__name__ for each in QUICK]
    record_measurement("\n".join(map(str, recoveries)))
