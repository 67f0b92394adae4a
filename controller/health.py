"""/healthz, /readyz and /metrics."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import TypeAlias

from aiohttp import web

from trimtab.controller.clock import Clock
from trimtab.controller.metrics import Metrics
from trimtab.controller.mirror import Mirror

# Returns what is wrong, or nothing.
Check: TypeAlias = Callable[[], str]

# Long enough to sit out a restart of the API server, which restarting us would not help.
_DEAD_SECONDS = 120


def dead_informers(mirrors: Collection[Mirror], clock: Clock) -> str:
    return _problems(
        mirror
        for mirror in mirrors
        if mirror.synced.is_set()
        and mirror.error
        and clock.monotonic() - mirror.failing_since >= _DEAD_SECONDS
    )


def unsynced_informers(mirrors: Collection[Mirror]) -> str:
    return _problems(mirror for mirror in mirrors if not mirror.synced.is_set())


def health_routes(live: Mapping[str, Check], ready: Mapping[str, Check]) -> list[web.RouteDef]:
    """What fails `live` fails `ready` too."""
    return [
        web.get(f"/{probe}{suffix}", partial(_answer, probe, checks))
        for probe, checks in (("healthz", live), ("readyz", {**live, **ready}))
        for suffix in ("", "/{check}")
    ]


def metrics_routes(metrics: Metrics) -> list[web.RouteDef]:
    async def scrape(_: web.Request) -> web.Response:
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=metrics.text(), headers={"Content-Type": content_type})

    return [web.get("/metrics", scrape)]


def _problems(mirrors: Iterable[Mirror]) -> str:
    return "; ".join(f"{m}: {m.error or 'not listed yet'}" for m in mirrors if not m.is_absent)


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
