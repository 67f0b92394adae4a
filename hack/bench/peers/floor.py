"""The least that any program on aiohttp must do for the Widget job.

It watches both kinds and sends the two writes. It has no models, retries or repair of drift.
"""

import asyncio
import ssl
import sys
from pathlib import Path

import aiohttp
import msgspec
import uvloop

URL, CREDENTIALS, NAMESPACE = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
WIDGETS = f"/apis/example.com/v1/namespaces/{NAMESPACE}/widgets"
CHILDREN = f"/api/v1/namespaces/{NAMESPACE}/configmaps"


async def follow(session, path, on_object):
    async with session.get(path) as reply:
        listed = msgspec.json.decode(await reply.read())
    for each in listed.pop("items"):
        on_object(each)
    query = {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
    async with session.get(path, params=query) as reply:
        async for line in reply.content:
            on_object(msgspec.json.decode(line)["object"])


async def patch(session, path, body, kind):
    headers = {"Content-Type": f"application/{kind}"}
    async with session.patch(path, data=msgspec.json.encode(body), headers=headers) as reply:
        await reply.read()


async def work(session, queue):
    while widget := await queue.get():
        name, uid = widget["metadata"]["name"], widget["metadata"]["uid"]
        owner = {"apiVersion": "example.com/v1", "kind": "Widget", "name": name, "uid": uid}
        child = {"apiVersion": "v1", "kind": "ConfigMap"}
        child["metadata"] = {"name": name, "ownerReferences": [owner | {"controller": True}]}
        child["data"] = {"size": str(widget["spec"]["size"])}
        await patch(session, f"{CHILDREN}/{name}?fieldManager=floor", child, "apply-patch+yaml")
        await patch(
            session, f"{WIDGETS}/{name}/status", {"status": widget["spec"]}, "merge-patch+json"
        )


async def main():
    tls, queue = ssl.create_default_context(cafile=CREDENTIALS / "ca.crt"), asyncio.Queue()
    tls.load_cert_chain(CREDENTIALS / "client.pem")
    options = {"connector": aiohttp.TCPConnector(ssl=tls), "timeout": aiohttp.ClientTimeout()}

    def on_widget(widget):
        if widget.get("status") != widget["spec"]:
            queue.put_nowait(widget)

    async with aiohttp.ClientSession(URL, raise_for_status=True, **options) as session:
        await asyncio.gather(
            follow(session, WIDGETS, on_widget),
            follow(session, CHILDREN, lambda child: None),
            *(work(session, queue) for _ in range(4)),
        )


uvloop.run(main())
