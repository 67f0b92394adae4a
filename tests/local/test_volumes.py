"""What a container's file system holds."""

import base64
import json
import sys
from pathlib import Path

from tests.local.support import eventually, mount, python, shell


def test_files_from_the_api_appear_at_their_paths(ns):
    ns.apply("ConfigMap", "config", data={"a": "1\n"}, binaryData={"b": "Mgo="})
    ns.apply("Secret", "secret", stringData={"key": "3\n"})
    items = [{"key": "key", "path": "deep/key", "mode": 0o400}]
    labels = [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]
    volumes = [
        {"name": "config", "configMap": {"name": "config"}},
        {"name": "secret", "secret": {"secretName": "secret", "items": items}},
        {"name": "self", "downwardAPI": {"items": labels}},
    ]
    mounts = [
        mount("config", "/etc/app"),
        mount("config", "/usr/share/one.txt", subPath="b"),
        mount("secret", "/etc/app/secret"),
        mount("self", "/root/.self"),
    ]
    script = """
    cat /etc/app/a /usr/share/one.txt /etc/app/secret/deep/key
    stat -Lc %a /etc/app/secret/deep/key
    touch /etc/app/new 2> /dev/null || cat /root/.self/labels
    """
    ns.start("pod", shell(script, volumeMounts=mounts), volumes=volumes, labels={"team": "ml"})
    assert ns.output("pod") == '1\n2\n3\n400\nteam="ml"'


def test_a_config_map_volume_is_waited_for_and_then_kept_up_to_date(ns):
    script = "ls /config; until test -e /config/new; do sleep 0.1; done; ls /config"
    volumes = [{"name": "config", "configMap": {"name": "config"}}]
    ns.start("pod", shell(script, volumeMounts=[mount("config", "/config")]), volumes=volumes)
    eventually(
        lambda: ("FailedMount", 'volume "config": ConfigMap "config" not found') in ns.events()
    )
    ns.apply("ConfigMap", "config", data={"old": ""})
    ns.printed("pod", "old")
    ns.apply("ConfigMap", "config", data={"new": ""})
    assert "new" in ns.output("pod")


def test_a_projected_token_has_its_audience_and_pod(ns):
    sources = [{"serviceAccountToken": {"path": "token", "audience": "agent"}}]
    volumes = [{"name": "token", "projected": {"sources": sources}}]
    ns.start("pod", shell("cat /t/token", volumeMounts=[mount("token", "/t")]), volumes=volumes)
    claims = json.loads(base64.urlsafe_b64decode(ns.output("pod").split(".")[1] + "=="))
    assert (claims["aud"], claims["kubernetes.io"]["pod"]["name"]) == (["agent"], "pod")


def test_containers_share_an_empty_dir_that_goes_with_the_pod(ns, local_cluster):
    env = [{"name": "PART", "value": "part"}]
    writes = [mount("scratch", "/out", subPathExpr="$(PART)")]
    ns.start(
        "pod",
        shell("cat /dev/shm/part/file", volumeMounts=[mount("scratch", "/dev/shm")]),
        initContainers=[shell("echo hi > /out/file", "init", env=env, volumeMounts=writes)],
        volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}],
    )
    assert ns.output("pod") == "hi\n"
    files = local_cluster.directory / "state/pods" / ns.pods()["pod"]["metadata"]["uid"]
    assert files.exists()
    ns.kubectl("delete", "pod", "pod")
    eventually(lambda: not files.exists())


def test_host_paths_lie_in_each_nodes_own_directory(ns, local_cluster):
    volumes = [{"name": "data", "hostPath": {"path": f"/{ns.name}", "type": "Directory"}}]
    directories = {n: local_cluster.directory / "nodes" / n / ns.name for n in ("edge-0", "edge-1")}
    for node in directories:
        container = shell("hostname > /data/name", volumeMounts=[mount("data", "/data")])
        ns.start(node, container, volumes=volumes, nodeName=node)
    for node, directory in directories.items():
        waiting = ns.container(node, lambda container: container["state"]["waiting"]["message"])
        assert str(directory) in waiting["state"]["waiting"]["message"]
        directory.mkdir()
    for node, directory in directories.items():
        ns.output(node)
        assert (directory / "name").read_text() == f"{node}\n"


def test_a_claim_is_provisioned_seen_from_every_node_and_reclaimed(ns, local_cluster):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    ns.apply("PersistentVolumeClaim", "claim", spec=spec)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "claim"}}]
    for node in ("edge-0", "edge-1"):
        container = shell("hostname >> /d/names; cat /d/names", volumeMounts=[mount("data", "/d")])
        ns.start(node, container, volumes=volumes, nodeSelector={"kubernetes.io/hostname": node})
        output = ns.output(node)
    assert output == "edge-0\nedge-1\n"
    volume = ns.kubectl("get", "pvc/claim", "-o", "jsonpath={.spec.volumeName}")
    assert (local_cluster.directory / "state/claims" / volume).exists()
    ns.kubectl("delete", "pods,pvc", "--all")
    eventually(lambda: not ns.kubectl("get", "pv", volume, "--ignore-not-found"))
    assert not (local_cluster.directory / "state/claims" / volume).exists()


def test_an_ephemeral_volume_stays_writable_under_a_read_only_root(ns):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]
    container = shell(
        "touch /data/file; touch /file 2> /dev/null || ls /data",
        volumeMounts=[mount("data", "/data")],
        securityContext={"readOnlyRootFilesystem": True},
    )
    ns.start("pod", container, volumes=volumes)
    assert ns.output("pod") == "file\n"


def test_the_hosts_files_can_be_read_but_not_changed(ns, tmp_path):
    (tmp_path / "script").write_text("original\n")
    private = Path("/tmp", ns.name)
    script = 'echo changed > "$0"; touch "$1" ~/file && cat "$0"'
    ns.start("pod", shell(script, args=[str(tmp_path / "script"), str(private)]))
    assert ns.output("pod").endswith("Read-only file system\noriginal\n")
    assert not private.exists()


def test_a_volume_does_not_hide_the_python_environment(ns):
    mounts = [mount("scratch", "/" + Path(sys.prefix).parts[1])]
    container = python("import sys, trimtab.apis; print(sys.prefix)", volumeMounts=mounts)
    ns.start("pod", container, volumes=[{"name": "scratch", "emptyDir": {}}])
    assert ns.output("pod") == f"{sys.prefix}\n"


def test_a_sub_path_stays_inside_its_volume(ns, shared, tmp_path):
    directory, fields = shared
    (directory / "link").symlink_to(tmp_path)
    ns.start("pod", shell("true", volumeMounts=[mount("shared", "/x", subPath="link")]), **fields)
    [container] = ns.ended("pod")["containerStatuses"]
    assert container["state"]["terminated"]["message"] == 'subPath "link" leads out of its volume'
