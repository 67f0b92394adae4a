"""What a container's process is given."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from tests.local.support import mount, python, shell
from trimtab.local.kubelet.environment import expand

PRINT_ENVIRONMENT = "import json, os, sys; print(json.dumps({**os.environ, 'argv': sys.argv[1:]}))"


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$(MISSING) $A $(A", "$(MISSING) $A $(A"),
        ("$$(A) $$$(A) $$ $", "$(A) $1 $ $"),
        ("$(NESTED)", "$(A)"),
    ],
)
def test_references_expand_as_in_kubernetes(text, expanded):
    assert expand(text, {"A": "1", "NESTED": "$(A)"}) == expanded


def test_variables_come_from_every_source(ns):
    ns.apply("ConfigMap", "config", data={"A": "a", "B": "b"})
    ns.apply("Secret", "secret", stringData={"key": "s3cret"})
    sources = {
        "SECRET": {"secretKeyRef": {"name": "secret", "key": "key"}},
        "OPTIONAL": {"configMapKeyRef": {"name": "absent", "key": "key", "optional": True}},
        "LABEL": {"fieldRef": {"fieldPath": "metadata.labels['team']"}},
        "IP": {"fieldRef": {"fieldPath": "status.podIP"}},
        "CPUS": {"resourceFieldRef": {"resource": "limits.cpu"}},
        "MIB": {"resourceFieldRef": {"resource": "requests.memory", "divisor": "1Mi"}},
    }
    env = [{"name": name, "valueFrom": source} for name, source in sources.items()]
    env.append({"name": "X_B", "value": "$(X_A)+$(LABEL)"})
    container = python(
        PRINT_ENVIRONMENT,
        args=["$(X_B)", "; echo `id`"],
        env=env,
        envFrom=[
            {"prefix": "X_", "configMapRef": {"name": "config"}},
            {"secretRef": {"name": "secret"}},
        ],
        resources={"limits": {"cpu": "31500m", "memory": "64Gi"}},
    )
    ns.start("pod", container, labels={"team": "ml"})
    seen = json.loads(ns.output("pod"))
    expected = {"X_A": "a", "X_B": "a+ml", "SECRET": "s3cret", "CPUS": "32", "MIB": "65536"}
    expected |= {"key": "s3cret", "IP": ns.status("pod")["podIP"], "argv": ["a+ml", "; echo `id`"]}
    assert {name: seen[name] for name in expected} == expected
    assert not {"OPTIONAL", "PYTEST_VERSION"} & seen.keys()


def test_no_command_means_the_python_of_this_environment(ns):
    script = "import os, sys; print(sys.prefix, os.getcwd(), os.getuid()); open('file', 'w')"
    container = {"name": "main", "image": "ignored", "args": ["-c", script]}
    fields = {"workingDir": "/opt/ml/code", "securityContext": {"runAsUser": 1234}}
    ns.start("pod", container | fields)
    assert ns.output("pod") == f"{sys.prefix} /opt/ml/code 1234\n"


def test_a_container_waits_for_a_missing_secret_and_says_so(ns):
    env = [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "late", "key": "key"}}}]
    ns.start("pod", shell("echo $KEY", env=env))
    waiting = ns.container("pod", lambda c: c["state"]["waiting"]["message"])["state"]["waiting"]
    assert waiting == {"reason": "CreateContainerConfigError", "message": 'Secret "late" not found'}
    ns.apply("Secret", "late", stringData={"key": "value"})
    assert ns.output("pod") == "value\n"


def test_an_in_cluster_client_acts_as_the_pods_service_account(ns):
    ns.apply("ServiceAccount", "worker")
    script = """
from kubernetes import client, config
config.load_incluster_config()
user = client.AuthenticationV1Api().create_self_subject_review({}).status.user_info
print(user.username, *user.extra["authentication.kubernetes.io/node-name"])
"""
    ns.start("pod", python(script), serviceAccountName="worker", nodeName="edge-1")
    assert ns.output("pod") == f"system:serviceaccount:{ns.name}:worker edge-1\n"


def test_a_working_directory_may_lie_anywhere(ns):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as tmp,
        tempfile.TemporaryDirectory(dir="/var/tmp") as var_tmp,
    ):
        Path(tmp, "deep/er").mkdir(parents=True)
        Path(tmp, "link").symlink_to("deep")
        with_script = [tmp, f"{tmp}/deep/er", var_tmp]
        for directory in with_script:
            Path(directory, "script").write_text("found ")
        fresh = ["/tmp", f"{tmp}/new/er", f"{var_tmp}/new", f"{tmp}/script", "/etc/new/er"]
        fresh += ["/.home/new", f"{Path.home()}/{ns.name}", "/run/lock", "/dev/shm/new"]
        cases = [(each, None, f"{each} found wrote") for each in with_script]
        cases += [(each, None, f"{each} wrote") for each in fresh]
        cases += [
            (f"{tmp}/link/er/", None, f"{tmp}/deep/er found wrote"),
            # The host has these, and they stay read-only.
            ("/var/lib", None, "/var/lib"),
            ("/usr/share", "/usr/volume", "/usr/share"),
            (tmp, f"{tmp}/deep", f"{tmp} found wrote"),
            (tmp, "/tmp", f"{tmp} wrote"),
            (f"{tmp}/link/er", tmp, f"{tmp}/link/er wrote"),
        ]
        script = (
            "printf '%s ' $(pwd -P); exec 2> /dev/null; cat script; touch made && echo wrote; :"
        )
        containers = [
            shell(script, f"c{n}", workingDir=path, volumeMounts=[mount("v", at)] if at else [])
            for n, (path, at, _) in enumerate(cases)
        ]
        ns.start("pod", *containers, volumes=[{"name": "v", "emptyDir": {}}])
        status = ns.ended("pod")
        assert status["phase"] == "Succeeded", status
        seen = [
            ns._api.read_namespaced_pod_log("pod", ns.name, container=each["name"]).strip()
            for each in containers
        ]
        assert seen == [expected for _, _, expected in cases]
        assert not [*Path(tmp).rglob("made"), *Path(tmp).rglob("new"), *Path(var_tmp).rglob("made")]
