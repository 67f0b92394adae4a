"""As much of the Hugging Face Hub's protocol as its client needs to download."""

import hashlib
import struct
from contextlib import asynccontextmanager

from aiohttp import web

from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.listening import listening

COMMIT = "c" * 40


def xet_hash(data):
    return hashlib.sha256(data).hexdigest()


@asynccontextmanager
async def serving_hub(repositories, token=None, host="127.0.0.1"):
    """Yields its port. `repositories` maps `models/a/b` or `datasets/a/b` to files.

    Files whose names end in `.safetensors` are stored in Xet, as one uncompressed chunk.
    """
    in_xet = {
        xet_hash(data): data
        for files in repositories.values()
        for name, data in files.items()
        if name.endswith(".safetensors")
    }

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
        for entry, (_, data) in zip(entries, files, strict=True):
            if (name := xet_hash(data)) in in_xet:
                entry["xetHash"] = name
                entry["lfs"] = {"oid": name, "size": len(data), "pointerSize": 130}
        return web.json_response(entries)

    async def file(request):
        data = files_of(request)[request.match_info["path"]]
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{digest(data)}"'}
        if xet_hash(data) in in_xet:
            if request.method == "GET":
                raise web.HTTPForbidden(text="only through Xet")
            route = f"{request.url.origin()}/xet/token"
            headers |= {"X-Xet-Hash": xet_hash(data), "X-Xet-Refresh-Route": route}
        return web.Response(body=data, headers=headers)

    async def xet_token(request):
        url, expiry = str(request.url.origin()), 2**32
        headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": "dummy"}
        headers["X-Xet-Token-Expiration"] = str(expiry)
        body = {"casUrl": url, "accessToken": "dummy", "exp": expiry}
        return web.json_response(body, headers=headers)

    async def reconstruction(request):
        name, chunks = request.match_info["hash"], {"start": 0, "end": 1}
        size = len(in_xet[name])
        if (request.http_range.start or 0) >= size:
            raise web.HTTPRequestRangeNotSatisfiable
        source = {"range": chunks, "url": f"{request.url.origin()}/xet/{name}"}
        source["url_range"] = {"start": 0, "end": size + 7}
        terms = [{"hash": name, "unpacked_length": size, "range": chunks}]
        return web.json_response(
            {"offset_into_first_range": 0, "terms": terms, "fetch_info": {name: [source]}}
        )

    async def chunk(request):
        data = in_xet[request.match_info["hash"]]
        # The version and the stored size, then the compression and the full size.
        return web.Response(status=206, body=struct.pack("<II", *[len(data) << 8] * 2) + data)

    [port] = free_ports(1)
    routes = [
        web.get("/xet/token", xet_token),
        web.get("/api/{type}/{owner}/{name}/xet-read-token/{revision}", xet_token),
        web.get("/v1/reconstructions/{hash}", reconstruction),
        web.get("/xet/{hash}", chunk),
        web.get("/api/{type}/{owner}/{name}", info),
        web.get("/api/{type}/{owner}/{name}/revision/{revision}", info),
        web.get("/api/{type}/{owner}/{name}/tree/{revision}", tree),
        web.get("/{type:datasets}/{owner}/{name}/resolve/{revision}/{path:.+}", file),
        web.get("/{owner}/{name}/resolve/{revision}/{path:.+}", file),
    ]
    async with listening("a hub", f"{host}:{port}", routes):
        yield port
