"""Flower's strategies and ClientApps on our exchange, with processes on loopback."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from hack.bench.flower_environment import VARIABLES, flower_python
from tests.edge import test_federated as plain
from tests.edge.conftest import agent, setenv  # noqa: F401
from tests.edge.test_federated import Job, final_report
from tests.edge.test_federated_released import released  # noqa: F401
from tests.engines.support import EXAMPLES
from tests.local.support import eventually
from trimtab.edge.worker.federated.weights import Stored
from trimtab.ops.demo.digits import Digits

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]

HERE, DIGITS = Path(__file__).parent / "flower", Digits(Path)
AGGREGATOR = (EXAMPLES / "federated/aggregator.py").read_text()
TRAINER = "import apps; from trimtab.edge.worker import federated; federated.train(apps.%s)"


def named(name, **parameters):
    return {"name": name, "parameters": parameters}


def private(kind, **parameters):
    parameters = {"strategy": named("FedAvg"), "num_sampled_clients": 3} | parameters
    return named(f"DifferentialPrivacy{kind}Clipping", noise_multiplier=0.1, **parameters)


class Flower(Job):
    def __init__(self, directory):
        super().__init__(directory)
        self.python = flower_python()
        shutil.copy(EXAMPLES / "federated/pyproject.toml", directory)

    def share_digits(self, sites):
        """A site has 60% of the images of its own digits, and the others share the rest."""
        random, home = np.random.default_rng(0), DIGITS.digits * sites // 10
        away = (home + random.integers(1, sites, len(home))) % sites
        owners = np.where(random.random(len(home)) < 0.6, home, away)
        for site in range(sites):
            own = owners == site
            DIGITS.append(self.directory / f"{site}.txt", DIGITS.images[own], DIGITS.digits[own])

    def lead(self, strategy, sites, script=AGGREGATOR, **variables):
        own = {"STRATEGY": json.dumps(strategy) if strategy else "", "seed": 7}
        return self.aggregator(script, range(sites), **own | variables)

    def run(self, strategy, apps, script=AGGREGATOR, **variables):
        aggregator = self.lead(strategy, len(apps), script, **variables)
        trainers = [self.trainer(site, TRAINER % app) for site, app in enumerate(apps)]
        self.succeeds(aggregator)
        assert [each.wait(60) for each in trainers] == [0] * len(apps)

    def succeeds(self, aggregator):
        assert aggregator.wait(300) == 0, self.log("aggregator")

    def weights(self):
        return load_file(self.directory / "model/model.safetensors")

    def assert_as_under_flower(self, report, strategy, app, rounds, sites, within=0):
        files = [f"{site}.txt" for site in range(sites)]
        command = [self.python, HERE / "reference.py", json.dumps(strategy), app, str(rounds)]
        subprocess.run([*command, *files], cwd=self.directory, check=True)
        reference = dict(np.load(self.directory / "reference.npz"))
        accuracy = pytest.approx(reference.pop("accuracy").item())
        assert report["results"][0]["metrics"] == {"accuracy": accuracy}
        for name, each in reference.items():
            np.testing.assert_allclose(self.weights()[name], each, rtol=0, atol=within)
        assert reference["weight"].any()


@pytest.fixture
def job(tmp_path, agent, setenv):  # noqa: F811
    path = f"{VARIABLES['PYTHONPATH']}:{HERE}:{EXAMPLES / 'federated'}"
    setenv(**VARIABLES | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": 1})
    job = Flower(tmp_path)
    job.reports = agent.reports
    yield job
    for process in job.processes:
        process.kill()
        process.wait()


def failure_of(job, aggregator):
    assert aggregator.wait(120) == 1
    [failure] = [each for each in job.reports.queue if each["status"] != "running"]
    assert failure["status"] == "failed"
    return failure["ownerInfo"]["message"]


@pytest.mark.parametrize(
    ("strategy", "app"),
    [
        (named("FedAvg", fraction_train=0.5, fraction_evaluate=0.5), "digits"),
        (named("FedProx", proximal_mu=0.1), "digits"),
        (named("FedAdam", eta=0.1), "digits"),
        (named("FedAdagrad"), "digits"),
        (named("FedYogi"), "digits"),
        (named("FedAvgM", server_momentum=0.5), "digits"),
        (named("QFedAvg", client_learning_rate=1.0), "digits"),
        (named("FedMedian"), "digits"),
        (named("FedTrimmedAvg", beta=0.4), "digits"),
        (named("Krum"), "digits"),
        (named("MultiKrum", num_nodes_to_select=2), "digits"),
        (named("Bulyan"), "digits"),
        (private("ServerSideFixed", clipping_norm=1.0), "digits"),
        (private("ServerSideAdaptive"), "digits"),
        (private("ClientSideFixed", clipping_norm=1.0), "clipped"),
        (private("ClientSideAdaptive"), "adaptively_clipped"),
    ],
    ids=lambda each: each["name"] if isinstance(each, dict) else each,
)
def test_a_strategy_gives_the_very_weights_of_its_own_start(strategy, app, job):
    job.share_digits(3)
    job.run(strategy, [app] * 3)
    job.assert_as_under_flower(final_report(job), strategy, app, 3, 3)


@pytest.mark.parametrize(("name", "trees"), [("FedXgbBagging", 6), ("FedXgbCyclic", 1)])
def test_a_model_of_trees_may_grow(name, trees, job):
    script = plain.AGGREGATOR.replace("aggregate()", "aggregate(initial={'0': np.uint8([])})")
    job.run(named(name), ["boosting"] * 2, script)
    model = json.loads(job.weights()["0"].tobytes())["learner"]["gradient_booster"]["model"]
    assert len(model["trees"]) == trees


def test_a_killed_aggregator_ends_with_the_weights_that_it_would_have_had(job):
    """The result depends on Adam's moments, the clipping norm, the sample, and the noise."""
    inner = named("FedAdam", fraction_train=0.7)
    strategy = private("ServerSideAdaptive", strategy=inner, num_sampled_clients=2)
    strategy["parameters"]["clipped_count_stddev"] = 0.5
    job.share_digits(3)
    aggregator = job.lead(strategy, 3, exit_round=6)
    for site in range(3):
        job.trainer(site, TRAINER % "stateful", PAUSE_AT=4)
    eventually(lambda: sum(4 in job.printed(site, "fit") for site in range(3)) == 2)
    aggregator.kill()
    aggregator.wait()
    (job.directory / "go").touch()
    # With another seed, only the stored generators can give the same sample and noise.
    job.succeeds(job.lead(strategy, 3, exit_round=6, seed=8))
    assert "going on from the checkpoint of round 3" in job.log("aggregator")
    job.assert_as_under_flower(final_report(job), strategy, "stateful", 6, 3)
    assert [e.name for e in (job.directory / "model/checkpoints").iterdir()] == ["uid.safetensors"]


class Touching:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_state_is_read_only_if_it_is_this_aggregators_and_this_strategys(job):
    job.share_digits(2)
    aggregator = job.lead(named("FedAdam"), 2)
    for site in range(2):
        job.trainer(site, TRAINER % "stateful", PAUSE_AT=2)
    eventually(lambda: 2 in job.printed(0, "fit"))
    aggregator.kill()
    aggregator.wait()
    (job.directory / "go").touch()
    (job.directory / "model/checkpoints/uid.strategy-1").write_bytes(pickle.dumps(Touching()))
    why = failure_of(job, job.lead(named("FedAdam"), 2))
    assert "uid.strategy-1 is missing, or this aggregator did not write it" in why
    job.succeeds(job.lead(named("FedAdam", eta=0.2), 2))
    assert "the job's strategy has changed, so it begins anew" in job.log("aggregator")
    assert not (job.directory / "unpickled").exists()


def test_a_robust_strategy_withstands_a_poisoner_and_fedavg_does_not(job, record_measurement):
    def accuracy(strategy, last):
        shutil.rmtree(job.directory / "model", ignore_errors=True)
        job.run(strategy, ["digits"] * 4 + [last], exit_round=30)
        weights = job.weights()
        scores = DIGITS.test_images @ weights["weight"] + weights["bias"]
        score = DIGITS.accuracy(scores.argmax(axis=1))
        record_measurement(f"{strategy['name']}, with a site that runs {last}: {score:.1%}")
        return score

    job.share_digits(5)
    clean = accuracy(named("FedAvg"), "digits")
    assert clean > 0.94
    assert accuracy(named("FedAvg"), "poisoning") < clean - 0.3
    krum = named("MultiKrum", num_malicious_nodes=1, num_nodes_to_select=4)
    assert accuracy(krum, "poisoning") >= clean - 0.03
    # A median also drops what only one honest site knows, which costs more on such uneven data.
    assert accuracy(named("FedMedian"), "poisoning") >= clean - 0.05


def test_bad_sites_are_named_and_the_others_go_on(job):
    apps = ["digits", "talkative", "spoiling", "misshapen", "uncounted", "declining", "crashing"]
    job.share_digits(8)
    aggregator = job.lead(named("FedAvg"), 7, QUORUM=2, ROUND_DEADLINE=3600)
    trainers = [job.trainer(site, TRAINER % app) for site, app in enumerate(apps)]
    assert trainers[-1].wait(120) == 1
    job.trainer(6, TRAINER % "crashing")
    job.succeeds(aggregator)
    info = final_report(job)["ownerInfo"]
    states = [["Delivered", 3]] * 2 + [["Refused", 0]] * 3 + [["Failed", 0]] * 2
    assert list(info["sites"].values()) == states
    assert [why.split(": ", 1)[1] for why in info["problems"].values()] == [
        "bias holds NaN or infinity",
        "bias is absent, but in the shared model F64[10]",
        "its num-examples is None, and must be a number above 0",
        "no power",
        "ZeroDivisionError: division by zero",
    ]


def test_a_round_waits_for_its_quorum_and_then_only_until_its_deadline(job):
    job.share_digits(3)
    aggregator = job.lead(named("FedMedian"), 3, QUORUM=2, ROUND_DEADLINE=0.5)
    job.trainer(0, TRAINER % "digits")
    wanted = "round 1 has no quorum; it waits for trainer-1, trainer-2"
    while job.reports.get(timeout=120)["ownerInfo"]["message"] != wanted:
        pass
    job.trainer(1, TRAINER % "digits")
    job.succeeds(aggregator)
    info = final_report(job)["ownerInfo"]
    assert (info["trainerCount"], info["sites"]["trainer-2"]) == (2, ["Absent", 0])


@pytest.mark.parametrize("transmitter", ["ws", "s3"])
def test_a_users_strategy_asks_the_grid_and_sends_each_site_its_own(transmitter, job, setenv):  # noqa: F811
    """A directory stands for the bucket."""
    setenv(TRANSMITTER=transmitter, AGG_DATA_PATH=job.directory / "shelf")
    setenv(RUN_CONFIG='{"own": {"scale": 8}}')
    job.run(named("apps:Personal", decay=0.5), ["personal"] * 3)
    # Site n steps by 8n, halved in each round, and the strategy takes the last site's model.
    assert job.weights()["bias"].tolist() == [8 + 4 + 2] * 10
    report = final_report(job)
    assert report["results"][0]["metrics"] == {"steps": (0 + 1 + 2) * (4 + 2 + 1)}
    assert report["ownerInfo"]["problems"].keys() <= {"trainer-0"}
    assert job.log("aggregator").count("would make the strategy's lock anew") == 1


@pytest.mark.parametrize("strategy", [None, named("FedMedian")], ids=["ours", "Flower's"])
def test_a_numpy_client_gives_the_first_weights_and_keeps_their_order(strategy, job):
    job.run(strategy, ["legacy"] * 2, plain.AGGREGATOR)
    expected = {str(n): np.full(n + 1, 3 * n, np.float32) for n in range(12)}
    np.testing.assert_equal(job.weights(), expected)
    assert final_report(job)["results"][0]["metrics"] == {"loss": 33, "round": 3}


def test_a_client_app_trains_under_an_aggregator_that_has_no_flower(job):
    job.share_digits(3)
    for site in range(3):
        job.trainer(site, TRAINER % "digits")
    script = """
import numpy as np
from trimtab.edge.worker import federated
first = {"weight": np.zeros((64, 10)), "bias": np.zeros(10)}
federated.aggregate(initial=first, config=lambda round: {"lr": 1.0})
"""
    job.python, flower = sys.executable, job.python
    job.succeeds(job.lead(None, 3, script))
    job.python = flower
    job.assert_as_under_flower(final_report(job), named("FedAvg"), "digits", 3, 3, within=1e-12)


def test_scripts_of_today_and_of_the_release_train_under_a_strategy(job, released):  # noqa: F811
    aggregator = job.aggregator(STRATEGY=json.dumps(named("FedAvg")))
    job.python = sys.executable
    trainers = job.trainer(1, **released), job.trainer(5)
    job.succeeds(aggregator)
    assert [each.wait(60) for each in trainers] == [0, 0]
    assert job.result() == [6, 6] == job.printed(1, "final") + job.printed(5, "final")
    assert final_report(job)["results"][0]["metrics"] == {"loss": 2}


def test_narrow_and_infinite_tensors_pass_through_a_strategy_that_subtracts(job):
    aggregator = job.aggregator(STRATEGY=json.dumps(named("FedAvgM", server_learning_rate=2.0)))
    for number in (1, 5):
        job.trainer(number, plain.ODD_TRAINER)
    job.succeeds(aggregator)
    result = Stored(job.directory / "model/model.safetensors")
    assert (result["narrow"].dtype.name, result["narrow"].tolist()) == ("bfloat16", [2.25, 2.25])
    assert (result["mask"].tolist(), result["steps"].tolist()) == ([0, -np.inf], 18)


def test_a_strategy_that_never_makes_a_model_is_no_success(job):
    job.share_digits(2)
    for site in range(2):
        job.trainer(site, TRAINER % "digits")
    assert "made no model of any round" in failure_of(job, job.lead(named("apps:Idle"), 2))


@pytest.mark.parametrize(
    ("strategy", "why"),
    [
        (named("FedAdan"), "there is no strategy 'FedAdan'; Flower's nearest are FedAdam"),
        (named("FedAdam", etta=1), "unexpected keyword argument 'etta'"),
        (named("FedAdam", tau="1e-3"), "tau of the strategy FedAdam is '1e-3', and not a number"),
        (named("FedTrimmedAvg", beta=0.7), "`beta` must be in the range"),
        (named("FedAvg", min_train_nodes=4), "min_train_nodes is 4, but the job has 3 sites"),
        (named("nowhere:Own"), "cannot load the strategy nowhere:Own"),
        (named("builtins:dict"), "builtins:dict makes no Strategy"),
        (private("ServerSideAdaptive", strategy="FedAvg"), "but one is 'FedAvg'"),
    ],
)
def test_a_bad_strategy_reaches_the_jobs_status(strategy, why, job):
    assert why in failure_of(job, job.lead(strategy, 3))
