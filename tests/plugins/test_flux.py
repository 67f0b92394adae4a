import os
import re
import subprocess
import tomllib

import pytest

from tests.training import build_all, node, pod_of, runtime, train_job
from trimtab.plugins.training.flux.curve import z85
from trimtab.runtimes import InvalidTrainJob

FLUX = {"flux": {"numProcPerNode": 2}}
ODD = 'it\'s "$HOME" `id`\n\\'


def built(**trainer):
    job = train_job(trainer=trainer)
    job.metadata.namespace = "team"
    return build_all(job, runtime(policy=FLUX))


def test_an_installer_hands_flux_to_the_trainer():
    env = [{"name": "FLUX_VIEW_IMAGE", "value": "view"}]
    _, secret, jobset = built(command=["lmp"], args=["-in", "a b"], env=env)
    [installer], [main] = pod_of(jobset).init_containers, pod_of(jobset).containers
    assert (installer.name, installer.image) == ("flux-installer", "view")
    assert [*main.command[1:], *main.args] == [
        "/etc/flux-config/entrypoint.sh",
        "lmp",
        "-in",
        "a b",
    ]
    paths = [each.mount_path for each in main.volume_mounts]
    assert paths == ["/mnt/flux", "/opt/software", "/etc/flux-config", "/curve"]
    assert len(re.findall(rb'-key = "\S{40}"', secret.data["curve.cert"])) == 2
    assert secret.immutable


def test_z85_gives_the_example_of_its_specification():
    assert z85(bytes.fromhex("864FD26FB559F75B")) == "HelloWorld"


def test_the_brokers_config_takes_any_text():
    config, *_ = built(numNodes=3, env=[{"name": "FLUX_QUEUE_POLICY", "value": ODD}])
    broker = tomllib.loads(config.data["broker.toml"])
    assert broker["sched-fluxion-qmanager"]["queue-policy"] == ODD
    assert broker["bootstrap"]["hosts"] == [{"host": "job-node-0-[0-2]"}]
    assert broker["bootstrap"]["default_connect"] == "tcp://%h.job.team.svc.cluster.local:%p"


@pytest.mark.parametrize(
    ("host", "ending"),
    [("job-node-0-0", ["flux", "run", "-N", "2", "-n", "4", "-g", "2", "lmp", ODD]), ("other", [])],
)
def test_the_entrypoint_gives_the_command_to_the_lead_broker_alone(tmp_path, host, ending):
    """With a `flux` that only records its arguments."""
    config, *_ = built(numNodes=2, resourcesPerNode={"limits": {"nvidia.com/gpu": 4}})
    files = {f"etc/flux-config/{name}": text for name, text in config.data.items()}
    files |= {"curve/curve.cert": "", "mnt/flux/software/a": "", "opt/software/b": ""}
    files["mnt/flux/view/bin/flux"] = '#!/bin/sh\nprintf "%s\\0" "$@"'
    for name, text in files.items():
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(re.sub(r"(?<=[ =])/(?=etc|mnt|opt|curve)", f"{tmp_path}/", text))
        file.chmod(0o755)
    command = ["bash", tmp_path / "etc/flux-config/entrypoint.sh", "lmp", ODD]
    output = subprocess.check_output(command, env={"PATH": os.defpath, "HOSTNAME": host}, text=True)
    assert [word for word in output.split("\0")[2:-1] if not word.startswith("-S")] == ending


def test_the_installers_name_is_reserved():
    template = runtime(node(pod={"initContainers": [{"name": "flux-installer"}]}), policy=FLUX)
    with pytest.raises(InvalidTrainJob, match="flux-installer is reserved"):
        build_all(train_job(), template)
