"""A Spark task as a JobSet: a standalone master, its workers, and the driver in client mode."""

import re
from fractions import Fraction

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import PodTemplateSpec, ResourceRequirements
from trimtab.apis.flyte.spark import SparkTask
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.scalars import literal
from trimtab.plugins.tasks import jobsets
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.pods import primary, repurpose
from trimtab.plugins.tasks.spark.roles import (
    CONF,
    DYNAMIC,
    NO_FILE,
    beside_the_heap,
    hadoop_conf,
    is_on,
    mebibytes,
    roles,
)
from trimtab.runtimes.containers import pod_field, set_missing_env

_PORT = 7077
_OWN_ADDRESS = "$(SPARK_LOCAL_IP)"
# Apache's images do not have Spark on the PATH. The shell expands none of the arguments.
# The shell stays to pass SIGTERM on, which Spark's scripts would ignore as the first process.
_LAUNCH = (
    "trap 'kill $!; wait $!; exit $?' TERM; "
    'PATH="$PATH:${SPARK_HOME:-/opt/spark}/bin" "$@" & wait $!'
)
_DEPLOY = "org.apache.spark.deploy"
_NEEDS_THE_OPERATOR = re.compile(
    r"spark\.(kubernetes\.(?!(driver|executor)\.(request|limit)\.cores$).*|batchScheduler)"
)
_OF_THE_MASTER = {
    "requests": {"cpu": "100m", "memory": "512Mi"},
    "limits": {"cpu": "1", "memory": "1536Mi"},
}
_LEAST_OVERHEAD_MIB = 384


def jobset(task: SparkTask, attempt: Attempt) -> JobSet:
    made = roles(task, attempt)
    conf = hadoop_conf(task) | made.conf
    url = f"spark://{jobsets.address(attempt, 'master')}:{_PORT}"
    for key in filter(_NEEDS_THE_OPERATOR.fullmatch, task.spark_conf):
        attempt.warnings.append(f"{CONF}.{key}: needs the Spark operator, and is ignored")
    if is_on(conf, DYNAMIC):
        problem = "needs the Spark operator; there are only the workers that it would start with"
        attempt.warnings.append(f"{CONF}.{DYNAMIC}: {problem}")
        conf[DYNAMIC] = "false"

    master = attempt.pod("master")
    master.spec.containers = [repurpose(master, "spark-master", [])]
    primary(master).resources = ResourceRequirements.from_dict(_OF_THE_MASTER)
    host = ["--host", _OWN_ADDRESS]
    _run(master, "spark-class", f"{_DEPLOY}.master.Master", *host, "--port", str(_PORT))

    cores, memory = conf.get("spark.executor.cores", "1"), conf.get("spark.executor.memory", "1g")
    size = ["--cores", cores, "--memory", f"{mebibytes(memory)}m", "--work-dir", "/tmp/spark-work"]
    _run(made.executor, "spark-class", f"{_DEPLOY}.worker.Worker", *host, *size, url)

    submission = _submission(task, conf)
    _run(made.driver, "spark-submit", "--master", url, *submission, *attempt.arguments())
    for role, pod in (("driver", made.driver), ("executor", made.executor)):
        _request(pod, conf, role)
    workers = [(made.executor, made.executors or 1)]
    return jobsets.engine(attempt, server=master, port=_PORT, workers=workers, client=made.driver)


def _run(pod: PodTemplateSpec, program: str, *arguments: str) -> None:
    main = primary(pod)
    main.command, main.args = ["sh", "-c", _LAUNCH, "sh", program], list(arguments)
    set_missing_env(main, {"SPARK_LOCAL_IP": pod_field("status.podIP")})


def _submission(task: SparkTask, conf: dict[str, str]) -> list[str]:
    words = ["--deploy-mode", "client"]
    for key, value in conf.items():
        words += ["--conf", literal(f"{key}={value}")]
    words += ["--conf", f"spark.driver.host={_OWN_ADDRESS}"]
    if task.main_class:
        words += ["--class", literal(task.main_class)]
    return [*words, literal(task.main_application_file.removeprefix("local://") or NO_FILE)]


def _request(pod: PodTemplateSpec, conf: dict[str, str], role: str) -> None:
    """Set the pod's resources from `conf`, as Spark would for a pod that it creates."""
    resources, own = primary(pod).resources, f"spark.{role}"
    if cores := conf.get(f"spark.kubernetes.{role}.request.cores", conf.get(f"{own}.cores")):
        resources.requests["cpu"] = Quantity(cores)
        resources.limits.pop("cpu", None)
    if limit := conf.get(f"spark.kubernetes.{role}.limit.cores"):
        resources.limits["cpu"] = Quantity(limit)
    if heap := mebibytes(conf.get(f"{own}.memory", "0")):
        factor = conf.get("spark.kubernetes.memoryOverheadFactor", "0.4")
        share = heap * Fraction(conf.get(f"{own}.memoryOverheadFactor", factor))
        usual = str(max(int(share), _LEAST_OVERHEAD_MIB))
        overhead = mebibytes(conf.get(f"{own}.memoryOverhead", usual))
        whole = Quantity(f"{heap + overhead + beside_the_heap(conf, role)}Mi")
        resources.requests["memory"] = resources.limits["memory"] = whole
