"""What reaches the terminal, and the exit status."""

import os
import re
import socket
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.cli.support import output_of, refusal_of, trimtab
from tests.training import DIGITS
from trimtab.controller.controlplane.ports import free_ports


def test_render_prints_yaml_from_standard_input_in_any_locale():
    text = DIGITS.read_text().replace('value: "60"', "value: é")
    output = output_of("render", "-", input=text, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    [jobset] = yaml.safe_load_all(output)
    assert (jobset["kind"], jobset["metadata"]["name"]) == ("JobSet", "digits")
    assert "value: é\n" in output


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert output_of("--version") == f"trimtab {project['version']}\n"


def test_help_cuts_nothing_short_in_a_narrow_terminal():
    narrow = {"env": os.environ | {"COLUMNS": "80"}}
    assert "--no-trainjob-progress" in output_of("install", "--help", **narrow)
    assert "why it waits or has failed." in " ".join(output_of("--help", **narrow).split())


def test_render_prints_nothing_if_one_file_is_wrong(tmp_path):
    wrong = tmp_path / "wrong.yaml"
    wrong.write_text(DIGITS.read_text().replace("numNodes", "numNode"))
    message = f"error: {wrong}: line 2: TrainJob digits: spec.trainer.numNode: unknown field"
    assert refusal_of("render", DIGITS, wrong).startswith(message)


@pytest.mark.parametrize(
    ("flags", "kinds"),
    [
        (["--crds", "--features=dataset", "--features=jobset"], ["CustomResourceDefinition"] * 5),
        (["--crds", "--features", "jobset"], ["CustomResourceDefinition"]),
        (["--runtimes"], ["ClusterTrainingRuntime"] * 11),
    ],
)
def test_manifests_prints_a_part(flags, kinds):
    printed = yaml.load_all(output_of("manifests", *flags), yaml.CSafeLoader)
    assert [each["kind"] for each in printed] == kinds


def test_manifests_for_one_namespace_grant_jobs_only_there():
    places = ["--namespace", "team", "--install-namespace", "home"]
    output = output_of("manifests", "--features=jobset", *places)
    objects = list(yaml.load_all(output, yaml.CSafeLoader))
    grants = [e for e in objects if any("jobs" in r["resources"] for r in e.get("rules", ()))]
    assert {(each["kind"], each["metadata"]["namespace"]) for each in grants} == {("Role", "team")}
    [deployment] = [each for each in objects if each["kind"] == "Deployment"]
    assert deployment["metadata"]["namespace"] == "home"
    assert "--namespace=team" in deployment["spec"]["template"]["spec"]["containers"][0]["args"]


def test_the_agents_come_with_an_edge_feature_and_start_where_a_root_is_absent():
    def printed(*flags):
        objects = yaml.load_all(output_of("manifests", *flags), yaml.CSafeLoader)
        return {each["kind"]: each.get("spec", {}).get("template") for each in objects}

    assert "DaemonSet" not in printed("--features=jobset")
    pods = printed("--features=dataset", "--allowed-root=/srv/ml/", "--image-hub=*=ours")
    agent = pods["DaemonSet"]["spec"]
    assert [each["hostPath"] for each in agent["volumes"][1:]] == [
        {"path": "/", "type": "Directory"}
    ]
    assert agent["containers"][0]["args"][-1] == "--allowed-root=/srv/ml"
    command = pods["Deployment"]["spec"]["containers"][0]["args"]
    assert command[-2:] == ["--allowed-root=/srv/ml/", "--image-hub=*=ours"]


def test_an_agent_that_cannot_start_says_why(tmp_path):
    files = ["--token-file", tmp_path / "token", "--ca-file", tmp_path / "ca"]
    agent = ["agent", *files, "--host-mount", tmp_path]
    assert "'nowhere'" in refusal_of(*agent, "--manager=nowhere")
    agent.append("--manager=127.0.0.1:1")
    assert "--allowed-root" in trimtab(*agent, "--allowed-root=data").stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in refusal_of(*agent, f"--worker-bind-address={address}")


@pytest.mark.parametrize("name", ["a.b", "A"])
def test_a_namespace_that_cannot_exist_is_refused(name, tmp_path):
    done = trimtab("manager", "--kubeconfig", tmp_path / "none", "--namespace", name)
    assert done.returncode == 2
    assert f"{name!r} is not" in done.stderr


THIRD_PARTY = """
from trimtab.apis import Resource, Schema
from trimtab.controller import Validator
from trimtab.features import Feature

class Gadget(Resource, group="example.com", version="v1"):
    spec: Schema

async def accept(gadget, admission):
    admission.warn("unchecked")

feature = Feature(factory=lambda shared: [Validator(Gadget, accept)], kinds=[Gadget])
"""


def test_a_third_partys_feature_is_found_by_its_entry_point(tmp_path):
    (tmp_path / "gadgets.py").write_text(THIRD_PARTY)
    (package := tmp_path / "gadgets-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: gadgets\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[trimtab.features]\ngadgets = gadgets:feature\n")
    options = ["--features", "gadgets", "--webhook-url", "https://127.0.0.1:9443"]
    output = output_of("manifests", *options, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    by_kind = {each["kind"]: each for each in yaml.load_all(output, yaml.CSafeLoader)}
    assert by_kind["CustomResourceDefinition"]["metadata"]["name"] == "gadgets.example.com"
    [webhook] = by_kind["ValidatingWebhookConfiguration"]["webhooks"]
    assert webhook["clientConfig"]["url"].startswith("https://127.0.0.1:9443/")


def test_an_unknown_feature_is_refused():
    assert "no feature 'jobs'; there are dataset, experiment, " in refusal_of(
        "manifests", "--features", "trainjob, jobs"
    )


def test_the_manager_needs_a_kubeconfig(tmp_path):
    assert "no kubeconfig" in refusal_of("manager", env={"HOME": str(tmp_path)})


def test_the_manager_names_a_server_that_it_cannot_reach(control_plane, tmp_path):
    server = f"127.0.0.1:{free_ports(1)[0]}"
    kubeconfig = tmp_path / "kubeconfig"
    text = control_plane.kubeconfig.read_text()
    kubeconfig.write_text(text.replace(control_plane.url, f"https://{server}"))
    assert server in refusal_of("manager", "--kubeconfig", kubeconfig)


def test_settings_of_features_are_checked_and_handed_to_the_manager():
    output = output_of("manifests", "--features=task", "--set", "hive-endpoint=a=hive://b.invalid")
    assert "- --hive-endpoint=a=hive://b.invalid" in output
    assert re.search(
        "--set: hive is none of .*presto-endpoint", refusal_of("up", "--set", "hive=a")
    )


def test_tasks_are_rendered_with_or_without_operators():
    def kinds(*flags):
        done = trimtab("render", Path(__file__).parents[2] / "examples/tasks", *flags)
        assert "Task databricks: becomes this run on" in done.stderr
        return [each["kind"] for each in yaml.safe_load_all(done.stdout)]

    queries = ["ConfigMap", "Job"] * 2
    assert kinds() == ["JobSet", "JobSet", *queries, "JobSet", "JobSet"]
    theirs = ["JobSet", "DaskJob", *queries, "RayJob", "SparkApplication"]
    assert kinds("--operators", "ray,dask,spark") == theirs
