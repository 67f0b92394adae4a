"""/healthz, /readyz and /metrics."""

from collections.abc import Mapping
from functools import partial

from aiohttp import web

from trimtab.controller.manager.health import Check
from trimtab.controller.manager.metrics_access import MetricsAccess
from trimtab.controller.metrics import Metrics


def health_routes(live: Mapping[str, Check], ready: Mapping[str, Check]) -> list[web.RouteDef]:
    """/healthz runs the `live` checks, and /readyz runs both `live` and `ready`."""
    return [
        web.get(f"/{probe}{suffix}", partial(_answer, probe, checks))
        for probe, checks in (("healthz", live), ("readyz", {**live, **ready}))
        for suffix in ("", "/{check}")
    ]


def metrics_routes(metrics: Metrics, access: MetricsAccess | None) -> list[web.RouteDef]:
    async def scrape(request: web.Request) -> web.Response:
        if access:
            await access.check(request)
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=metrics.text(), headers={"Content-Type": content_type})

    return [web.get("/metrics", scrape)]


async def _answer(probe: str, checks: Mapping[str, Check], request: web.Request) -> web.Response:
    if only := request.match_info.get("check"):
        if only not in checks:
            raise web.HTTPNotFound(text=f"no such check; there are {', '.join(checks)}\n")
        checks = {only: checks[only]}
    excluded = request.query.getall("exclude", [])
    problems = {name: check() for name, check in checks.items() if name not in excluded}
    failed = any(problems.values())
    if not failed and "verbose" not in request.query:
        return web.Response(text="ok")
    lines = [
        f"[-]{name} failed: {why}" if why else f"[+]{name} ok" for name, why in problems.items()
    ]
    lines.append(f"{probe} check {'failed' if failed else 'passed'}\n")
    return web.Response(text="\n".join(lines), status=500 if failed else 200)
