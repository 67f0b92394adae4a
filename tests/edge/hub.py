"""As much of the Hugging Face Hub's protocol as its client needs to download, on loopback."""

import hashlib
from contextlib import asynccontextmanager

from aiohttp import web

from trimtab.controller.listening import listening
from trimtab.controller.testing.ports import free_ports

COMMIT = "c" * 40


@asynccontextmanager
async def serving_hub(repositories, token=None):
    """Yields its port. `repositories` maps `models/a/b` or `datasets/a/b` to files."""

    def files_of(request):
        names = request.match_info
        key = f"{names.get('type', 'models')}/{names['owner']}/{names['name']}"
        if key not in repositories or (
            token and token not in request.headers.get("Authorization", "")
        ):
            raise web.HTTPNotFound(headers={"X-Error-Code": "RepoNotFound"})
        if names.get("revision", "main") not in ("main", "v1", COMMIT):
            raise web.HTTPNotFound(headers={"X-Error-Code": "RevisionNotFound"})
        return repositories[key]

    def digest(data):
        return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()

    async def info(request):
        siblings = [{"rfilename": name} for name in files_of(request)]
        return web.json_response({"id": "any", "sha": COMMIT, "siblings": siblings})

    async def tree(request):
        files = files_of(request).items()
        entries = [{"type": "file", "path": k, "size": len(v), "oid": digest(v)} for k, v in files]
        return web.json_response(entries)

    async def file(request):
        data = files_of(request)[request.match_info["path"]]
        return web.Response(
            body=data, headers={"X-Repo-Commit": COMMIT, "ETag": f'"{digest(data)}"'}
        )

    [port] = free_ports(1)
    routes = [
        web.get("/api/{type}/{owner}/{name}", info),
        web.get("/api/{type}/{owner}/{name}/revision/{revision}", info),
        web.get("/api/{type}/{owner}/{name}/tree/{revision}", tree),
        web.get("/{type:datasets}/{owner}/{name}/resolve/{revision}/{path:.+}", file),
        web.get("/{owner}/{name}/resolve/{revision}/{path:.+}", file),
    ]
    async with listening("a hub", f"127.0.0.1:{port}", routes):
        yield port
