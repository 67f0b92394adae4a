"""The driver's and the executors' pods, and the settings that size them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.flyte.spark import SparkTask
from trimtab.plugins.resources import cpus
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.pods import lay_over, primary, repurpose

# What spark-submit takes in place of a file, when the image's class path has the main class.
NO_FILE = "spark-internal"
CONF = "spec.custom.sparkConf"
DYNAMIC, _INSTANCES = "spark.dynamicAllocation.enabled", "spark.executor.instances"
_SIZE = re.compile(r"([0-9]{1,15})([kmgtp]?)b?", re.IGNORECASE)
# Spark adds 40% to the heap for a Python application's pod.
_HEAP_SHARE = 1 / 1.4
_FORMS = {
    r"spark\.(driver|executor)\.cores": ("[1-9][0-9]{0,4}", "a number from 1"),
    r"spark\.(executor\.instances|dynamicAllocation\.(min|initial)Executors)": (
        "[0-9]{1,5}",
        "a whole number",
    ),
    r"spark\.(driver|executor|kubernetes)\.memoryOverheadFactor": (
        r"[0-9]{0,3}\.?[0-9]{1,9}",
        "a number such as 0.2",
    ),
    r"spark\.kubernetes\.(driver|executor)\.(request|limit)\.cores": (
        r"[0-9]{1,9}(\.[0-9]{1,9}|m)?",
        "an amount such as 2 or 500m",
    ),
    r"spark\.((driver|executor)(\.pyspark)?\.memory(Overhead)?|memory\.offHeap\.size)": (
        f"(?i){_SIZE.pattern}",
        "a size such as 512m or 2g",
    ),
}


@dataclass(frozen=True)
class Roles:
    conf: dict[str, str]
    driver: PodTemplateSpec
    executor: PodTemplateSpec

    @property
    def executors(self) -> int:
        """How many there are at first."""
        if not is_on(self.conf, DYNAMIC):
            return int(self.conf.get(_INSTANCES, 1))
        starts = (f"spark.dynamicAllocation.{each}Executors" for each in ("min", "initial"))
        return max(int(self.conf.get(key, 0)) for key in (_INSTANCES, *starts))


def is_on(conf: dict[str, str], key: str) -> bool:
    return conf.get(key, "").strip().lower() == "true"


def problems(task: SparkTask) -> Iterator[str]:
    for key, value in task.spark_conf.items():
        for keys, (form, what) in _FORMS.items():
            if re.fullmatch(keys, key) and not re.fullmatch(form, value):
                yield f"{CONF}.{key}: must be {what}"
    if re.fullmatch("0+", task.spark_conf.get(_INSTANCES, "")) and not is_on(
        task.spark_conf, DYNAMIC
    ):
        yield f"{CONF}.{_INSTANCES}: must be a number from 1, unless {DYNAMIC} is true"


def application_type(task: SparkTask) -> str:
    """An absent type reads as PYTHON, so PYTHON with a jar or with no file is taken for JAVA."""
    is_jvm = task.main_application_file.endswith(".jar") or not task.main_application_file
    return "JAVA" if task.application_type == "PYTHON" and is_jvm else task.application_type


def own_conf(task: SparkTask) -> dict[str, str]:
    keys = ("spark.pyspark.python", "spark.pyspark.driver.python") if task.executor_path else ()
    return dict.fromkeys(keys, task.executor_path) | task.spark_conf


def hadoop_conf(task: SparkTask) -> dict[str, str]:
    return {f"spark.hadoop.{key}": value for key, value in task.hadoop_conf.items()}


def mebibytes(size: str) -> int:
    """Spark takes a memory size with no unit to be in MiB."""
    found = _SIZE.fullmatch(size)
    assert found
    return (int(found[1]) << 10 * "kmgtp".index(found[2].lower() or "m")) // 1024


def beside_the_heap(conf: dict[str, str], role: str) -> int:
    """The MiB that Spark adds to a pod for memory off the heap and for Python, beside overhead."""
    if role != "executor":
        return 0
    off_heap = conf.get("spark.memory.offHeap.size", "0")
    # Unlike the other sizes, this one is in bytes if it has no unit.
    is_in_bytes = off_heap.lower().removesuffix("b").isdecimal()
    size = int(off_heap.lower().removesuffix("b")) >> 20 if is_in_bytes else mebibytes(off_heap)
    python = mebibytes(conf.get("spark.executor.pyspark.memory", "0"))
    return python + (size if is_on(conf, "spark.memory.offHeap.enabled") else 0)


def roles(task: SparkTask, attempt: Attempt) -> Roles:
    made = Roles(own_conf(task), attempt.pod("driver"), attempt.pod("worker", expendable=True))
    for role, pod, own in (
        ("driver", made.driver, task.driver_pod),
        ("executor", made.executor, task.executor_pod),
    ):
        repurpose(pod, f"spark-kubernetes-{role}", [])
        lay_over(attempt, pod, own, f"spec.custom.{role}Pod")
        _size(attempt, made.conf, role, pod)
    return made


def _size(attempt: Attempt, conf: dict[str, str], role: str, pod: PodTemplateSpec) -> None:
    """Turn the container's resources into Spark settings, as Spark sizes a pod by those alone."""
    resources, own, kubernetes = primary(pod).resources, f"spark.{role}", f"spark.kubernetes.{role}"
    memory = resources.limits.get("memory") or resources.requests.get("memory")
    for key, amount in ((f"{own}.cores", cpus(resources)), (f"{own}.memory", memory)):
        if amount and key in conf:
            attempt.warnings.append(f"{CONF}.{key}: takes the place of the container's resources")
    if cpus(resources) and f"{own}.cores" not in conf:
        conf[f"{own}.cores"] = str(cpus(resources))
        for side, amounts in (("request", resources.requests), ("limit", resources.limits)):
            if "cpu" in amounts:
                conf.setdefault(f"{kubernetes}.{side}.cores", str(amounts["cpu"]))
    if memory and f"{own}.memory" not in conf:
        whole = int(memory) // 2**20
        if whole > (other := beside_the_heap(conf, role)):
            whole -= other
        conf[f"{own}.memory"] = f"{int(whole * _HEAP_SHARE)}m"
        conf.setdefault(f"{own}.memoryOverhead", f"{whole - int(whole * _HEAP_SHARE)}m")
