"""`trimtab logs`, on real pods and on a scripted server whose streams break."""

import asyncio
import random
import subprocess
from contextlib import aclosing, asynccontextmanager
from datetime import datetime

import pytest
from aiohttp import web

from tests.cli.support import refusal_of, trimtab
from tests.controller.proxy import write_kubeconfig
from tests.features.support import install_features, new_namespace
from tests.local.support import shell, trimtab_command
from tests.training import jobset, replicated
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.cli.jobs import _Printer
from trimtab.controller import Client
from trimtab.features import Summary
from trimtab.ops.logs import INCOMPLETE, Line, job_logs
from trimtab.ops.logs.lines import cleaned
from trimtab.ops.manager import build_manager
from trimtab.ops.status.one_job import follow_job
from trimtab.ops.status.tree import Node


@pytest.fixture(scope="module")
def cluster(local_cluster):
    install_features(local_cluster.kubeconfig, ["trainjob", "jobset"])
    return local_cluster


def gate(file):
    return f"until test -e {file}; do sleep 0.05; done"


async def until(lines, text):
    seen = [await anext(lines)]
    while text not in seen[-1].text:
        seen.append(await anext(lines))
    return seen


async def test_ranks_are_followed_through_a_restart_and_into_a_new_pod(cluster, tmp_path):
    script = f"""
        test $JOB_COMPLETION_INDEX = 0 && mkdir /work/once 2> /dev/null && printf first &&
            {{ {gate(tmp_path / "crash")}; exit 3; }}
        echo "rank $JOB_COMPLETION_INDEX"; {gate(tmp_path / "end")}; printf last
    """
    pod = {
        "restartPolicy": "OnFailure",
        "terminationGracePeriodSeconds": 0,
        "initContainers": [shell("echo fetched", "fetch")],
        "volumes": [{"name": "work", "emptyDir": {}}],
    }
    main = shell(script, volumeMounts=[{"name": "work", "mountPath": "/work"}])
    ranks = replicated("node", container=main, pod=pod, job={"parallelism": 2, "completions": 2})
    async with new_namespace(cluster) as client:
        await client.create(jobset(ranks))
        lines = job_logs(client, follow_job(client, "jobset/set"), follow=True, tail=None)
        seen = await until(lines, "no pod has started: no manager has looked at it yet")
        where = {"kubeconfig": cluster.kubeconfig, "namespaces": [client.namespace]}
        async with build_manager(["jobset"], **where), aclosing(lines):
            seen += await until(lines, "rank 1")
            await client.delete(await client.get(Pod, seen[-1].pod))
            seen += await until(lines, "rank 1")
            (tmp_path / "crash").touch()
            seen += await until(lines, "rank 0")
            (tmp_path / "end").touch()
            seen += [line async for line in lines]

    def of(source, is_note=False):
        return [e.text for e in seen if (e.source, e.is_note) == (source, is_note)]

    assert (of("node-0/fetch"), of("node-0")) == (["fetched"], ["first", "rank 0", "last"])
    assert of("node-0", is_note=True) == ["exited with 3 (Error)", "restarted, once so far"]
    assert (of("node-1/fetch"), of("node-1")) == (["fetched"] * 2, ["rank 1", "rank 1", "last"])
    assert any(each.startswith("goes on in the pod set-node-0-1-") for each in of("node-1", True))


@pytest.mark.slow
async def test_the_command_prints_plain_text_and_stops_quietly_at_a_closed_pipe(cluster):
    script = r"seq 50000; printf '\033[31mred\033[0m\ta\033c\a\n10%%\r100%%\n'; exit 1"
    spec = {"restartPolicy": "Never", "containers": [shell(script)]}
    job = {"metadata": {"name": "job"}, "spec": {"backoffLimit": 0, "template": {"spec": spec}}}
    async with new_namespace(cluster) as client:
        await client.create(Job.from_dict(job))
        await client.wait_for(Job, "job", "Failed")
        logs = ["logs", "--kubeconfig", cluster.kubeconfig, "-n", client.namespace]
        done = trimtab(*logs, "job/job", "--tail=2", "-f")
        assert done.stdout == "[job] red\ta\ufffdc\ufffd\n[job] 100%\n"
        assert (done.returncode, done.stderr) == (0, "job: exited with 1 (Error)\n")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(trimtab_command(*logs, "job/job"), **pipes) as process:
            assert process.stdout.readline() == b"[job] 1\n"
            process.stdout.close()
            assert process.stderr.read() == b""
        assert "Job other was not found" in refusal_of(*logs, "job/other")


def test_no_character_of_a_pods_commands_the_terminal(capfdbinary):
    _Printer().print(Line("a", "pod", cleaned("10%\r\x1b[31m100%\t\x1bc\x9b\u202e")))
    assert capfdbinary.readouterr().out.decode() == "[a] 100%\t\ufffdc\ufffd\ufffd\n"


def test_a_token_is_hidden_even_in_colour():
    url = f"http://agent/token\x1b[1m{'a' * 64}\x1b[0m/report \x1b]0;title\x07failed\r"
    assert cleaned(url) == "http://agent/report failed"


def pod_named(name, phase):
    state = {"running": {}} if phase == "Running" else {"terminated": {"exitCode": 0}}
    status = {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}
    spec = {"restartPolicy": "Never", "containers": [{"name": "main"}]}
    metadata = {"name": name, "namespace": "default", "uid": name}
    return Pod.from_dict({"metadata": metadata, "spec": spec, "status": status})


@asynccontextmanager
async def scripted(tmp_path, serve_log, *pods):
    """A client of a server whose logs come from `serve_log`, and one view of a job that is over."""

    async def discovery(_):
        return web.json_response(
            {"resources": [{"name": "pods", "kind": "Pod", "namespaced": True}]}
        )

    async def get(request):
        return web.json_response(
            next(e for e in pods if e.name == request.match_info["pod"]).to_dict()
        )

    async def views():
        job = Job.from_dict({"metadata": {"name": "job"}})
        yield Node(job, Summary(state="Failed"), [Node(e, Summary(state=""), []) for e in pods])

    app, path = web.Application(), "/api/v1/namespaces/default/pods/{pod}"
    app.add_routes([web.get("/api/v1", discovery), web.get(path, get)])
    app.add_routes([web.get(f"{path}/log", serve_log)])
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        async with Client(write_kubeconfig(tmp_path / "kubeconfig", url)) as client:
            yield client, views()
    finally:
        await runner.cleanup()


@pytest.mark.parametrize("tail", [None, 250])
async def test_no_line_is_lost_or_doubled_wherever_streams_break(tmp_path, tail):
    """Lines repeat, share their time, and are out of order within a second, as on a real node."""
    dice, answers = random.Random(0), []
    stamps = [
        f"08:00:0{second}.{tenth}" for second in range(10) for tenth in dice.sample(range(10), 8)
    ]
    times = [f"2026-01-01T{each}00000000+08:00" for each in stamps for _ in range(5)]
    log = [(time, dice.choice(["same", "", f"line {n}"])) for n, time in enumerate(times)]

    async def serve(request):
        since = datetime.fromisoformat(request.query.get("sinceTime", "2000-01-01T00:00:00Z"))
        chosen = log[-int(request.query.get("tailLines", 400)) :]
        body = "".join(f"{t} {text}\n" for t, text in chosen if datetime.fromisoformat(t) >= since)
        answers.append(request)
        if len(answers) == 2:
            return web.Response(status=503, text="away")
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(body[: dice.randrange(2500, 3500)].encode())
        if len(answers) in (1, 3, 4):
            request.transport.close()
        # The other streams are cut too, but end as if they were whole.
        return response

    async with scripted(tmp_path, serve, pod_named("a", "Failed")) as (client, views):
        lines = [line async for line in job_logs(client, views, follow=True, tail=tail)]
    assert [e.text for e in lines if not e.is_note] == [text for _, text in log[-(tail or 400) :]]
    assert len(answers) > 5


async def test_a_pod_that_may_not_be_read_is_told_and_stops_no_other(tmp_path):
    async def serve(request):
        if request.match_info["pod"] == "a":
            return web.Response(status=403, text="not yours")
        return web.Response(text="2026-01-01T00:00:00Z fine\n")

    pods = pod_named("a", "Failed"), pod_named("b", "Failed")
    async with scripted(tmp_path, serve, *pods) as (client, views):
        lines = [line async for line in job_logs(client, views, follow=False, tail=None)]
    assert [(each.pod, each.text) for each in lines if "goes on" not in each.text] == [
        ("a", f"{INCOMPLETE}: cannot get the log of Pod default/a: not yours"),
        ("b", "fine"),
    ]


async def test_following_ends_with_the_job_although_a_pod_runs_on(tmp_path):
    async def serve(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"2026-01-01T00:00:00Z serving\n")
        if request.query.get("follow"):
            is_followed.set()
            await asyncio.Future()
        return response

    async def running_at_first(views):
        ended = await anext(views)
        yield Node(ended.obj, Summary(state="Running"), ended.children)
        await is_followed.wait()
        yield ended

    is_followed = asyncio.Event()
    async with scripted(tmp_path, serve, pod_named("a", "Running")) as (client, views):
        lines = job_logs(client, running_at_first(views), follow=True, tail=None)
        assert [line.text async for line in lines] == ["serving"]


async def test_a_reader_that_stalls_holds_up_an_endless_log(tmp_path):
    async def serve(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(1000):
            writing = asyncio.ensure_future(response.write(megabyte))
            if not (await asyncio.wait([writing], timeout=0.3))[0]:
                writing.cancel()
                is_held_up.set()
                break
        return response

    megabyte, is_held_up = (b"2026-01-01T00:00:00Z " + b"x" * 1000 + b"\n") * 1000, asyncio.Event()
    async with (
        scripted(tmp_path, serve, pod_named("a", "Running")) as (client, views),
        aclosing(job_logs(client, views, follow=False, tail=None)) as lines,
    ):
        assert (await anext(lines)).text == "x" * 1000
        await asyncio.wait_for(is_held_up.wait(), 60)
