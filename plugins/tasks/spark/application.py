"""A Spark task as the Spark operator's SparkApplication."""

from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.flyte.spark import SparkTask
from trimtab.apis.spark import v1beta2 as spark
from trimtab.plugins.resources import gpu_name, gpus
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.pods import primary
from trimtab.plugins.tasks.spark.roles import NO_FILE, application_type, roles

# The operator uses the version only to check that Spark supports pod templates.
_SPARK_VERSION = "3.0.0"


def application(task: SparkTask, attempt: Attempt) -> spark.SparkApplication:
    made = roles(task, attempt)
    conf = made.conf | {"spark.kubernetes.executor.podNamePrefix": attempt.name}
    driver, executor = _role(conf, "driver", made.driver), _role(conf, "executor", made.executor)
    # The operator refuses 0. With no number, Spark starts from what dynamic allocation says.
    executor.instances = made.executors or None
    spec = spark.SparkApplicationSpec(
        type=application_type(task).title(),
        mode="cluster",
        spark_version=_SPARK_VERSION,
        image=attempt.primary.image,
        image_pull_secrets=[each.name or "" for each in made.driver.spec.image_pull_secrets],
        main_application_file=task.main_application_file or NO_FILE,
        main_class=task.main_class or None,
        arguments=attempt.arguments(),
        spark_conf=conf,
        hadoop_conf=task.hadoop_conf,
        batch_scheduler=conf.get("spark.batchScheduler"),
        # The operator retries only the submission. The Task retries a run that fails.
        restart_policy=spark.RestartPolicy(type="OnFailure", on_submission_failure_retries=14),
        driver=driver,
        executor=executor,
    )
    return spark.SparkApplication(metadata=attempt.metadata(), spec=spec)


def _role(conf: dict[str, str], role: str, pod: PodTemplateSpec) -> spark.RoleSpec:
    """Many fields repeat what the template says, for operators that do not support templates."""
    main, cores = primary(pod), conf.get(f"spark.{role}.cores")
    if limit := conf.get(f"spark.kubernetes.{role}.request.cores", cores):
        conf.setdefault(f"spark.kubernetes.{role}.limit.cores", limit)
    device = gpu_name(main.resources)
    return spark.RoleSpec(
        template=pod,
        image=main.image,
        cores=int(cores) if cores else None,
        memory=conf.get(f"spark.{role}.memory"),
        gpu=spark.GPU(name=device, quantity=gpus(main.resources)) if device else None,
        service_account=pod.spec.service_account_name or "spark",
        labels=pod.metadata.labels,
        annotations=pod.metadata.annotations,
        env=main.env,
        node_selector=pod.spec.node_selector,
        tolerations=pod.spec.tolerations,
        affinity=pod.spec.affinity,
        scheduler_name=pod.spec.scheduler_name,
        pod_security_context=pod.spec.security_context,
        security_context=main.security_context,
    )
