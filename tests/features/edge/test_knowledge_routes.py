"""A real agent's knowledge base routes, called as Sedna's library calls them."""

import asyncio

import aiohttp
import pytest

from tests.controller.support import eventually
from tests.edge.support import downloaded
from tests.features.edge import objects
from tests.features.edge.lifelong_cycle import LifelongCycle, lifelong
from trimtab.apis.core.v1 import Secret
from trimtab.edge.agent import knowledge
from trimtab.plugins.url_tokens import token_in, without_tokens


class Library(LifelongCycle):
    @property
    def server(self):
        return f"http://{self.world._agents['edge-0'].address}"

    async def begin(self, round):
        self.feed()
        await self.given(f"train-{round}")

    async def call(self, role, route, **content):
        secret = await self.world.client.get(Secret, "job-ll-tokens")
        token = secret.data.get(role, b"0" * 64).decode()
        url = f"{self.server}/token{token}/knowledgebase/{route}"
        async with aiohttp.request("POST", url, **content) as reply:
            return reply.status, await (reply.json() if reply.ok else reply.text())

    async def upload(self, role, name, data, route="file/upload"):
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("file", data, filename=name)
        return await self.call(role, route, data=form)

    async def download(self, link):
        # An agent of these tests has a new port at each start.
        url = f"{self.server}/{link.split('/', 3)[3]}"
        async with aiohttp.request("GET", url) as reply:
            return reply.status, await reply.read()


@pytest.fixture
async def library(live):
    await live.create(objects.dataset(), lifelong())
    library = Library(live)
    await library.begin(1)
    return library


async def test_a_rejected_task_keeps_its_served_model_and_links_outlast_all_restarts(library, live):
    big = bytes(range(256)) * 40_000
    _, first = await library.upload("train-1", "a b.model", big)
    await library.upload("train-1", "c.model", b"c1")
    await library.train(1)
    await library.evaluate(1)
    await library.restart_server(1)
    await library.begin(2)
    names = ("a b.model", "c.model", "new.model")
    links = [(await library.upload("train-2", each, b"second"))[1] for each in names]
    await library.upload("train-2", "tmp123", b"no pickle", "update")
    await library.train(2)
    await library.given("eval-2")
    verdict = {"tasks": "a b,new,../../deploy/index", "status": 0}
    _, index = await library.call("eval-2", "update/status", json=verdict)
    job = await live.until(library.kind, "job", lambda job: "accepted" in str(job.status))
    tasks = job.status.knowledge_base.ai_models.list_of_ai_models
    assert [each.message[:8] for each in tasks] == ["kept, as", "accepted", "rejected", "rejected"]
    assert token_in(index) and token_in(index) not in str(job) + without_tokens(index)

    await live.kill()
    await live.client.delete(await live.client.get(Secret, "job-ll-tokens"))
    await live.start_agent("edge-0")
    early = asyncio.create_task(eventually(lambda: reachable(library, first)))
    await live.start_manager()
    assert await early == (200, big)
    found = [(await library.download(each))[1] for each in (*links, index)]
    assert found == [big, b"second", b"second", b"no pickle"]


async def reachable(library, link):
    try:
        return await library.download(link)
    except aiohttp.ClientConnectionError:
        return None


async def test_only_the_stages_worker_writes_and_only_in_its_directory(library, live, monkeypatch):
    _, link = await library.upload("train-1", "a.model", b"good")
    monkeypatch.setattr(knowledge, "MOST_BYTES", 100)
    for role, name, data, status, problem in [
        ("stranger", "a.model", b"x", 401, "no worker of this node has that token"),
        ("inference", "a.model", b"x", 403, "only the train worker"),
        ("eval-1", "a.model", b"x", 403, "only the train worker"),
        ("train-1", "../../a.model", b"x", 400, "is no file name"),
        ("train-1", "a.model", b"", 400, "the file is empty"),
        ("train-1", "a.model", b"x" * 97, 413, "10000 files and 100 bytes"),
    ]:
        answer = await library.upload(role, name, data)
        assert answer[0] == status and problem in answer[1], (role, name, answer)
    monkeypatch.undo()
    assert (await library.call("train-1", "update", json={}))[0] == 400
    assert (await library.call("eval-1", "update/status", json={"tasks": "a"}))[0] == 400
    assert (await library.call("train-1", "update/status", json={"status": 0}))[0] == 403
    assert downloaded(live.file("/data/out/train/1")) == {"seen_task/a.model": b"good"}
    assert (await library.download(link.replace(token_in(link), "0" * 64)))[0] == 403
    assert (await library.download(link.replace("a.model", "b.model")))[0] == 404

    (tasks := live.file("/data/out/train/1/seen_task")).rename(tasks.with_name("moved"))
    tasks.symlink_to("/data")
    assert (await library.upload("train-1", "set.txt", b"x"))[0] == 403
    assert (await library.download(link.replace("a.model", "set.txt")))[0] == 403
    await library.train(1)
    await library.given("eval-1")
    tasks.unlink()

    async def is_too_late():
        return (await library.upload("train-1", "a.model", b"late"))[0] == 403

    await eventually(is_too_late)
