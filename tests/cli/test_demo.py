import os
import re
import subprocess
from urllib.request import urlopen

import pytest

from tests.local.support import processes_naming, trimtab_command


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def output(scratch):
    """It ends with the CSV that the page serves once the jobs are done."""
    variables = os.environ | {"TMPDIR": str(scratch), "BROWSER": "echo opened %s"}
    options = {"env": variables, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    # A script's background job ignores SIGINT, and the demo must end well there too.
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "-", *trimtab_command("demo", "--ui")]
    with subprocess.Popen(command, **options) as demo:
        try:
            text = ""
            while "stay up until Ctrl-C" not in text:
                text += (line := demo.stdout.readline())
                assert line, text
            [(page, token)] = re.findall(r"opened (http://\S+)#(token=\S+)", text)
            url = f"{page}api/trials.csv?{token}&of=default/Experiment.kubeflow.org/tuning"
            with urlopen(url) as reply:
                exported = reply.read().decode("utf-8-sig")
        finally:
            demo.terminate()
        text += demo.stdout.read()
    assert demo.returncode == 0, text
    return text + exported


@pytest.fixture
def figures(output, record_measurement):
    def figures(job):
        [result] = re.findall(rf"^{job}: .*", output, re.M)
        record_measurement(result)
        return [float(each) for each in re.findall(r"\d+\.\d+", result)]

    return figures


def test_xgboost_trains_on_two_pods(output):
    assert re.search(r"digits-node-0-0 +rank 0 of 2 holds 719 of 1437 training rows", output)
    assert re.search(r"digits-node-0-1 +rank 1 of 2 holds 718 of 1437 training rows", output)
    assert output.index("round 1/60") < output.index("round 60/60") < output.index("Complete")
    [accuracy] = re.findall(r"^digits: held-out accuracy (\S+) \(\d+ of 360 images\)", output, re.M)
    assert 0.93 < float(accuracy) <= 1


def test_two_rounds_are_deployed_and_a_worse_model_is_not(output, figures):
    first, one, two, three = figures("incremental")
    assert first < one < two == three > 0.9
    assert re.findall(r"the server answers from round (\d)", output) == ["1", "2", "2"]
    assert re.search(r"round 3: NotDeployed: accuracy_delta is -0\.\d+ .* needs > 0", output)


def test_two_nodes_learn_together_what_neither_can_alone(figures):
    together, central, *alone = figures("federated")
    assert together > central - 0.03
    assert together > max(alone) + 0.3


def test_the_cloud_lifts_the_small_model_with_a_part_of_the_inputs(figures):
    accuracy, percent_sent, small, _ = figures("joint-inference")
    assert accuracy > small
    assert 0 < percent_sent < 40


def test_the_best_trial_is_the_best_of_all_and_has_its_pods_value(output, figures):
    best, *_, logged = figures("tuning")
    seen = [float(each) for each in re.findall(r"s  tuning +accuracy (\S+)", output, re.M)]
    assert (len(seen), logged, max(seen)) == (6, best, best)
    assert best > 0.95


def test_the_accuracies_are_those_of_the_docs(output):
    """To one test image in 360, as libraries and processors differ in their last bits."""
    expected = {"digits": 0.9639, "incremental": 0.9472, "federated": 0.9556}
    expected |= {"joint-inference": 0.9583}
    found = {
        job: float(re.findall(r"0\.\d{4}", line)[-1 if job == "incremental" else 0])
        for job, line in re.findall(r"^([\w-]+): (.*)", output, re.M)
        if job in expected
    }
    assert found == pytest.approx(expected, abs=0.003)
    assert "WARNING" not in output


def test_the_page_is_opened_and_has_the_jobs_until_the_demo_is_stopped(output):
    assert "name,state,c,gamma,accuracy" in output
    assert len(re.findall(r"^tuning-\S+?,\w+,", output, re.M)) == 6


def test_it_leaves_nothing(output, scratch):
    assert not processes_naming(scratch)
    assert not list(scratch.iterdir())
