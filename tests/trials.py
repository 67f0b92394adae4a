"""Small Experiments and Trials, written as users write them."""

from trimtab.apis.katib.v1beta1 import Experiment, Trial

LOSS = {"type": "minimize", "objectiveMetricName": "loss"}


def job_spec(*command, pod=None, **spec):
    main = {"name": "main", "image": "example.com/image", "command": list(command) or ["train"]}
    template = {"spec": {"containers": [main], "restartPolicy": "Never", **(pod or {})}}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template, **spec}}


def run_spec(obj):
    return {key: value for key, value in obj.to_dict().items() if key != "metadata"}


def trial(run=None, name="trial", **spec):
    spec = {"objective": LOSS, "runSpec": run or job_spec(), **spec}
    return Trial.from_dict({"metadata": {"name": name}, "spec": spec}, strict=True)


def parameter(name="x", type="double", **space):
    return {"name": name, "parameterType": type, "feasibleSpace": space or {"min": "0", "max": "1"}}


def algorithm(name, **settings):
    listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name, "algorithmSettings": listed}


def experiment(*parameters, run=None, template=None, name="search", **spec):
    parameters = list(parameters) or [parameter()]
    names = [each["name"] for each in parameters]
    template = {
        "trialSpec": run or job_spec(*(f"${{trialParameters.{each}}}" for each in names)),
        "trialParameters": [{"name": each, "reference": each} for each in names],
    } | (template or {})
    spec = {"objective": LOSS, "algorithm": algorithm("random"), "parameters": parameters} | spec
    body = {"metadata": {"name": name}, "spec": spec | {"trialTemplate": template}}
    return Experiment.from_dict(body, strict=True)


def file_collector(path, kind="File", filters=(), **place):
    source = {"fileSystemPath": {"path": path, **place}, "filter": {"metricsFormat": list(filters)}}
    return {"collector": {"kind": kind}, "source": source}


def observed(trial):
    return {
        each.name: (each.min, each.max, each.latest) for each in trial.status.observation.metrics
    }
