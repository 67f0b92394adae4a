"""How containers start, end, restart and stop."""

import pytest

from tests.local.support import (
    IDLE,
    SERVER,
    eventually,
    is_ready,
    mount,
    processes_naming,
    python,
    shell,
)

SHARED = [mount("shared", "/shared")]
LOGS_ITS_STOP = """
import os, signal, sys
def note(text):
    with open("/shared/order", "a") as file:
        print(sys.argv[1], text, file=file)
signal.signal(signal.SIGTERM, lambda *_: (note("stopped"), os._exit(0)))
note("started")
open(os.path.expanduser("~/is-up"), "w")
signal.pause()
"""


def probe(*command, **fields):
    return {"exec": {"command": list(command)}, "periodSeconds": 1, "timeoutSeconds": 30, **fields}


def test_exit_codes_and_termination_messages_reach_the_status(ns):
    ns.start(
        "pod",
        shell("true", "fine"),
        shell("printf why > /dev/termination-log; exit 3", "explains"),
        shell("echo last; exit 1", "logs", terminationMessagePolicy="FallbackToLogsOnError"),
        shell("kill -9 $$$$", "killed"),
        {"name": "absent", "image": "ignored", "command": ["no-such-program"]},
    )
    status = ns.ended("pod")
    ends = {each["name"]: each["state"]["terminated"] for each in status["containerStatuses"]}
    assert status["phase"] == "Failed"
    assert {name: (e["exitCode"], e["reason"], e.get("message")) for name, e in ends.items()} == {
        "fine": (0, "Completed", None),
        "explains": (3, "Error", "why"),
        "logs": (1, "Error", "last\n"),
        "killed": (137, "Error", None),
        "absent": (128, "StartError", "execvp no-such-program: No such file or directory"),
    }


def test_a_container_ends_with_its_command_and_takes_its_children_along(ns):
    ns.start("pod", shell(f"setsid python -c 'import signal; signal.pause()' {ns.name} & echo bye"))
    assert ns.output("pod") == "bye\n"
    eventually(lambda: not processes_naming(ns.name))


def test_on_failure_restarts_in_a_fresh_file_system_until_success(ns, shared):
    _, fields = shared
    script = (
        "test -e /left && exit 0; touch /left; echo >> /shared/n; test $(wc -l < /shared/n) = 3"
    )
    ns.start("pod", shell(script, volumeMounts=SHARED), restartPolicy="OnFailure", **fields)
    status = ns.ended("pod")
    [container] = status["containerStatuses"]
    assert (status["phase"], container["restartCount"]) == ("Succeeded", 2)
    assert container["lastState"]["terminated"]["exitCode"] == 1


def test_always_restarts_even_a_success_and_backs_off(ns):
    ns.start("pod", shell("true"), restartPolicy="Always")
    waiting = ns.container("pod", lambda c: c["state"]["waiting"]["reason"] == "CrashLoopBackOff")
    assert waiting["restartCount"] >= 1
    assert ns.status("pod")["phase"] == "Running"


def test_init_containers_and_sidecars_start_in_order_and_stop_in_reverse(ns, shared):
    directory, fields = shared

    def sidecar(name):
        up = probe("sh", "-c", "test -e ~/is-up", failureThreshold=90)
        fields = {"restartPolicy": "Always", "startupProbe": up, "volumeMounts": SHARED}
        return python(LOGS_ITS_STOP, name, args=[name], **fields)

    def step(name):
        return shell(f"echo {name} >> /shared/order", name, volumeMounts=SHARED)

    ns.start(
        "pod", step("main"), initContainers=[sidecar("a"), step("init"), sidecar("b")], **fields
    )
    assert ns.ended("pod")["phase"] == "Succeeded"
    order = ["a started", "init", "b started", "main", "b stopped", "a stopped"]
    assert (directory / "order").read_text().splitlines() == order


def test_a_failed_init_container_fails_the_pod(ns):
    ns.start("pod", shell("true"), initContainers=[shell("exit 2", "init")])
    status = ns.ended("pod")
    assert status["phase"] == "Failed"
    assert status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"] == 2
    assert status["containerStatuses"][0]["state"] == {"waiting": {"reason": "PodInitializing"}}


def test_deletion_runs_the_hook_and_then_sends_sigterm(ns, shared):
    directory, fields = shared
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >> /shared/order"]}}}
    up = probe("sh", "-c", "test -e ~/is-up")
    container = python(LOGS_ITS_STOP, args=["main"], volumeMounts=SHARED, lifecycle=hook)
    ns.start("pod", container | {"readinessProbe": up}, **fields)
    ns.ready("pod")
    ns.kubectl("delete", "pod", "pod")
    assert (directory / "order").read_text() == "main started\nhook\nmain stopped\n"


@pytest.mark.parametrize("how", [["--grace-period=1"], ["--grace-period=0", "--force"]])
def test_a_container_that_ignores_sigterm_is_killed_by_a_shorter_grace(ns, how):
    deaf = f"import signal; signal.signal(15, lambda *_: print('no')); {IDLE}; signal.pause()"
    ns.start("pod", python(deaf, args=[ns.name]), terminationGracePeriodSeconds=3600)
    ns.printed("pod", "up")
    ns.kubectl("delete", "pod", "pod", "--wait=false")
    ns.printed("pod", "no")
    assert processes_naming(ns.name)
    ns.kubectl("delete", "pod", "pod", *how)
    eventually(lambda: not processes_naming(ns.name))


def test_a_pod_that_takes_the_name_of_a_deleted_one_runs(ns):
    ns.start("pod", python(IDLE))
    ns.ready("pod")
    ns.kubectl("delete", "pod", "pod", "--grace-period=0", "--force")
    ns.start("pod", shell("echo second"))
    assert ns.output("pod") == "second\n"


def test_a_pod_past_its_deadline_fails(ns):
    ns.start("pod", python(IDLE), activeDeadlineSeconds=1)
    status = ns.ended("pod")
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")


def test_readiness_follows_its_probe(ns, shared):
    directory, fields = shared
    flag = probe("test", "-e", "/shared/flag", failureThreshold=1)
    ns.start("pod", python(IDLE, volumeMounts=SHARED, readinessProbe=flag), **fields)
    assert not ns.container("pod", lambda container: container["started"])["ready"]
    (directory / "flag").touch()
    ns.ready("pod")
    (directory / "flag").unlink()
    ns.status("pod", lambda status: not is_ready(status))


def test_a_failed_liveness_probe_restarts_the_container(ns):
    listening = {"tcpSocket": {"port": "web"}, "periodSeconds": 1, "failureThreshold": 90}
    broken = {"httpGet": {"port": 80, "path": "/broken"}, "failureThreshold": 1}
    ports = [{"name": "web", "containerPort": 80}]
    probes = {"startupProbe": listening, "livenessProbe": broken | {"timeoutSeconds": 30}}
    ns.start("pod", python(SERVER, ports=ports, **probes), restartPolicy="Always")
    restarted = ns.container("pod", lambda container: container["restartCount"])
    assert restarted["lastState"]["terminated"]["exitCode"] == 143
    cause = 'container "main" failed its liveness probe: HTTP status 500'
    eventually(lambda: ("Unhealthy", cause) in ns.events())


def test_a_failed_startup_probe_or_post_start_hook_ends_the_container(ns):
    hook = {"postStart": {"exec": {"command": ["sh", "-c", "echo no; exit 4"]}}}
    probed = python(IDLE, "probed", startupProbe=probe("false", failureThreshold=1))
    ns.start("pod", probed, python(IDLE, "hooked", lifecycle=hook))
    assert ns.ended("pod")["phase"] == "Failed"
    causes = {
        ("Unhealthy", 'container "probed" failed its startup probe: exit code 1'),
        ("FailedPostStartHook", 'container "hooked" failed its postStart hook: exit code 4 no'),
    }
    eventually(lambda: causes <= ns.events())


def test_a_crashing_sidecar_is_restarted_and_does_not_fail_the_pod(ns, shared):
    _, fields = shared
    crashes = "echo >> /shared/runs; exit 1"
    waits = "until test $$(wc -l < /shared/runs) -ge 2; do sleep 0.1; done"
    sidecar = shell(crashes, "sidecar", restartPolicy="Always", volumeMounts=SHARED)
    ns.start("pod", shell(waits, volumeMounts=SHARED), initContainers=[sidecar], **fields)
    status = ns.ended("pod")
    assert status["phase"] == "Succeeded"
    assert status["initContainerStatuses"][0]["restartCount"] >= 1


def test_a_pod_deleted_while_it_waits_or_initializes_goes(ns):
    ns.start("waits", shell("true", envFrom=[{"secretRef": {"name": "absent"}}]))
    ns.start("initializes", shell("true"), initContainers=[python(IDLE, "init", args=[ns.name])])
    ns.container("waits", lambda container: container["state"]["waiting"]["message"])
    ns.status("initializes", lambda status: status["initContainerStatuses"][0]["started"])
    ns.kubectl("delete", "pods", "--all")
    assert not ns.pods()
    assert not processes_naming(ns.name)


def test_an_indexed_job_runs_each_of_many_pods_once(ns, shared):
    directory, fields = shared
    container = shell("echo $JOB_COMPLETION_INDEX >> /shared/ran", volumeMounts=SHARED)
    template = {"spec": {"restartPolicy": "Never", "containers": [container], **fields}}
    spec = {"completionMode": "Indexed", "completions": 20, "parallelism": 20}
    ns.apply("Job", "many", "batch/v1", spec=spec | {"template": template})
    ns.kubectl("wait", "job/many", "--for=condition=Complete", "--timeout=90s")
    assert sorted(map(int, (directory / "ran").read_text().split())) == list(range(20))


def test_a_pod_that_wants_a_gpu_is_unschedulable(ns):
    ns.start("pod", shell("true", resources={"limits": {"nvidia.com/gpu": "1"}}))
    [scheduled] = ns.status("pod", lambda status: status["conditions"])["conditions"]
    assert "Insufficient nvidia.com/gpu" in scheduled["message"]


def test_a_pod_that_asks_for_more_fails_with_the_reason(ns):
    volumes = [{"name": "data", "nfs": {"server": "storage", "path": "/"}}]
    wishes = {"securityContext": {"privileged": True}, "resources": {"limits": {"a.com/gpu": "1"}}}
    ns.start("pod", shell("true", **wishes), volumes=volumes, nodeName="cloud-0")
    status = ns.ended("pod")
    assert (status["phase"], status["reason"]) == ("Failed", "Unsupported")
    assert status["message"] == (
        'the local cluster does not support nfs (volume "data"), privileged (container "main"), '
        'the resource a.com/gpu (container "main")'
    )
    eventually(lambda: ("Unsupported", status["message"]) in ns.events())
    ns.kubectl("delete", "pod", "pod")


def test_a_daemon_set_runs_everywhere_and_a_refused_replica_is_not_replaced_for_ever(ns):
    def workload(kind, **fields):
        labels = {"app": kind}
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [python(IDLE)], **fields},
        }
        spec = {"selector": {"matchLabels": labels}, "template": template}
        ns.apply(kind, kind.lower(), "apps/v1", spec=spec)

    workload("ReplicaSet", hostPID=True)
    workload("DaemonSet")
    ns.kubectl("rollout", "status", "daemonset/daemonset")
    *daemons, replica = ns.pods().values()
    assert sorted(pod["spec"]["nodeName"] for pod in daemons) == ["cloud-0", "edge-0", "edge-1"]
    status = ns.status(replica["metadata"]["name"], lambda status: status["reason"])
    assert (status["phase"], status["reason"]) == ("Pending", "Unsupported")
