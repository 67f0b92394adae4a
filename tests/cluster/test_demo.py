"""`trimtab demo --kubeconfig`, held to what the demo does on a local cluster."""

import pytest

from tests.cli import test_demo as local
from tests.cli.support import output_of, trimtab
from tests.cluster.images import FULL
from tests.cluster.support import ON_CLUSTER

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("installed")]
figures = local.figures


@pytest.fixture(scope="module")
def output(installed):
    return output_of("demo", "--image", FULL, *ON_CLUSTER)


test_xgboost = local.test_xgboost_trains_on_two_pods
test_incremental = local.test_two_rounds_are_deployed_and_a_worse_model_is_not
test_federated = local.test_two_nodes_learn_together_what_neither_can_alone
test_joint_inference = local.test_the_cloud_lifts_the_small_model_with_a_part_of_the_inputs
test_tuning = local.test_the_best_trial_is_the_best_of_all_and_has_its_pods_value
test_accuracies = local.test_the_accuracies_are_those_of_the_docs


def test_it_leaves_nothing(output, cluster):
    assert "trimtab-demo" not in cluster.kubectl("get", "namespaces", "-oname")
    assert [each for node in cluster.nodes for each in node.path("/data").glob("trimtab-*")] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--image=localhost/absent:1"], "ImagePull"),
        (["--data-dir=/output"], "node-2 cannot make /output"),
    ],
)
def test_what_cannot_work_is_said_and_leaves_nothing(cluster, arguments, cause):
    done = trimtab("demo", *arguments, *ON_CLUSTER)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert "trimtab-demo" not in cluster.kubectl("get", "namespaces", "-oname")
    assert list(cluster.nodes[0].path("/").glob("*/trimtab-demo-*")) == []
