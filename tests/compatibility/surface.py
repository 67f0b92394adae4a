"""Lists what users' programs can depend on: Python names, commands, settings, metrics and routes.

Each name has a set of words. A word that starts with `!` is something that a caller must give, and
any other is something that a caller may use. So a later release may add words of the second sort
and drop words of the first, and may do nothing else.
"""

import contextlib
import importlib
import inspect
import io
import json
import pkgutil
import re
from enum import Enum
from importlib.metadata import distribution
from inspect import Parameter
from unittest import mock

import aiohttp
import typer
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

import trimtab.apis
from tests.controller.support import eventually, free_address
from tests.features.edge.real_world import RealWorld
from tests.training import runtime
from trimtab import cli
from trimtab.apis.coordination.v1 import Lease
from trimtab.controller import Client, Key, Manager
from trimtab.controller.leaderelection.shards import Shards
from trimtab.ops.manager import build_manager

PACKAGES = (
    *("apis", "controller", "controller.testing", "runtimes", "plugins.tasks"),
    *("plugins.providers", "edge.worker", "edge.worker.federated", "features", "local"),
    "edge.worker.lifelong",
)
_PROTOCOLS = ("__call__", "__enter__", "__aenter__", "__iter__", "__aiter__", "__getitem__")
# trimtab's own packages use these across modules, so they cannot have an underscore. No page names
# them, and they are left out so that no release promises them.
_INTERNAL_NAMES = re.compile(
    r"controller\.Controller\.(cached|is_by_key|kinds)"
    r"|controller\.(Converter|Mutator|Validator)\.answer"
    r"|plugins\.providers\.ProviderRegistry\.described"
    r"|plugins\.tasks\.Attempt\.check_room"
    r"|runtimes\.Info\.has_first_rules"
    r"|apis\.jobset\..*\.(restarts_one_job|may_restart_one_job)"
    r"|apis\.kubeflow\..*Job\.written_as"
)
_INTERNAL_PARAMETERS = {
    "controller.Context": {"reconciled"},
    "controller.Process": {"socket", "action"},
    "features.Shared": {"flags"},
    "runtimes.Info": {"has_first_rules"},
    "runtimes.Runtime.new_objects": {"has_first_rules"},
}


def breaks(released, current):
    """Both map names to sets of words."""
    for name, words in released.items():
        if name not in current:
            yield f"{name} is gone"
            continue
        yield from (f"{name} lost {each}" for each in words - current[name] if each[0] != "!")
        yield from (f"{name} now needs {e[1:]}" for e in current[name] - words if e[0] == "!")


def as_text(surface):
    return "".join(
        f"{name}:{''.join(f' {e}' for e in sorted(surface[name]))}\n" for name in sorted(surface)
    )


def from_text(text):
    lines = (re.split(":(?: |$)", each, maxsplit=1) for each in text.splitlines())
    return {name: set(words.split()) for name, words in lines}


def python_names():
    found = {}
    for package in PACKAGES:
        module = importlib.import_module(f"trimtab.{package}")
        for name in module.__all__:
            found |= described(f"{package}.{name}", getattr(module, name))
    for each in pkgutil.walk_packages(trimtab.apis.__path__, "trimtab.apis."):
        module = importlib.import_module(each.name)
        for name, value in vars(module).items():
            if _is_model(value) and value.__module__ == each.name and name[0] != "_":
                found |= described(f"{each.name.removeprefix('trimtab.')}.{name}", value)
    for name, parameters in _INTERNAL_PARAMETERS.items():
        found[name] = {e for e in found[name] if parameters.isdisjoint(re.split("[!:=]", e))}
    return {name: words for name, words in found.items() if not _INTERNAL_NAMES.fullmatch(name)}


def described(path, value):
    if not inspect.isclass(value):
        return {path: _parameters(value) if inspect.isroutine(value) else set()}
    public = [each for each in value.__mro__[1:] if each.__name__[0] != "_"]
    words = {f"is:{each.__name__}" for each in public if issubclass(each, BaseException)}
    if _is_model(value):
        for name, field in value.model_fields.items():
            words |= {name, name + _default(field.default), *[f"!{name}"] * field.is_required()}
            if (field.alias or name).lower() != name.replace("_", ""):
                words.add(f"{name}:{field.alias}")
    elif inspect.isfunction(value.__init__):
        words |= _parameters(value.__init__)
    found = {path: words}
    # What all models share is listed once, with `apis.Schema` and `apis.Resource`.
    shared = (trimtab.apis.Schema, trimtab.apis.Resource)
    for owner in reversed(value.__mro__):
        if owner is value or (owner.__module__.startswith("trimtab.") and owner not in shared):
            annotated = () if _is_model(value) else vars(owner).get("__annotations__", ())
            for name in (*annotated, *vars(owner)):
                if (name[0] != "_" or name in _PROTOCOLS) and not name.startswith("model_"):
                    member = getattr(value, name, None)
                    is_method = inspect.isfunction(member) or inspect.ismethod(member)
                    found[f"{path}.{name}"] = _parameters(member) if is_method else set()
    return {name: each for name, each in found.items() if not name.endswith(".resource_type")}


def _is_model(value):
    return inspect.isclass(value) and issubclass(value, BaseModel)


def _parameters(function):
    words = {"async"} if inspect.iscoroutinefunction(function) else set()
    given = [e for e in inspect.signature(function).parameters.values() if e.name != "self"]
    for index, each in enumerate(given):
        if each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            words.add("*" if each.kind is Parameter.VAR_POSITIONAL else "**")
        elif each.name[0] != "_":
            name = str(index) if each.kind is Parameter.POSITIONAL_ONLY else each.name
            words |= {name, name + _default(each.default)}
            words |= {f"!{name}"} if each.default is Parameter.empty else set()
            words |= {f"{index}:{name}"} if each.kind is not Parameter.KEYWORD_ONLY else set()
    return words


def _default(value):
    is_plain = isinstance(value, bool | int | float | str) and " " not in str(value)
    return f"={json.dumps(value)}" if is_plain else ""


def commands():
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True) as called,
        mock.patch("signal.signal"),
    ):
        cli.main()
    found = {}
    for name, command in typer.main.get_command(called.call_args.args[0]).commands.items():
        found[f"trimtab {name}"] = words = set()
        parameters = command.get_params(typer.Context(command))[:-1]  # without --help
        parameters = [each for each in parameters if not each.hidden]
        for each in parameters:
            words |= {*each.opts, *each.secondary_opts, each.opts[0] + _default(each.default)}
            words |= {f"!{each.opts[0]}"} if each.required else set()
            words |= {f"{each.opts[0]}..."} if each.multiple else set()
            choices = type(each.default) if isinstance(each.default, Enum) else ()
            words |= {f"{each.opts[0]}:{choice.value}" for choice in choices}
            words |= {f"${each.envvar}"} if each.envvar else set()
        if name == "manager":
            # Its variables and the keys of its file both follow from these.
            found["settings"] = {each.opts[0].removeprefix("--") for each in parameters}
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        Manager().main(["--help"])
    found["Manager.main"] = set(re.findall(r"--[-a-z]+|manifests", shown.getvalue()))
    for each in distribution("trimtab").entry_points:
        found.setdefault(f"entry points of {each.group}", set()).add(each.name)
    return found


async def served(plane, kubeconfig, directory):
    """What a manager with all that can be turned on, and an agent, offer over HTTP."""
    routes, add = set(), web.Application.add_routes

    def noting(application, added):
        routes.update(f"{each.method}:{each.path}" for each in added)
        return add(application, added)

    metrics, webhooks = free_address(), free_address()
    async with Client(plane.kubeconfig) as client:
        world = RealWorld(client, directory, kubeconfig)
        manager = build_manager(
            kubeconfig=plane.kubeconfig,
            namespaces=["default"],
            shards=2,
            given={"trainjob_progress": True},
            metrics_address=metrics,
            health_address=free_address(),
            webhook_address=webhooks,
            webhook_url=f"https://{webhooks}",
        )
        with mock.patch.object(web.Application, "add_routes", noting):
            try:
                await world.start_manager()
                await world.start_agent("edge-0")
                await eventually(lambda: any("workers" in each for each in routes))
                await eventually(lambda: any("/agent" in each for each in routes))
            finally:
                await world.kill()
            async with manager:
                leases = await eventually(lambda: _leases(client))
                await _ask_a_webhook(webhooks, routes)
                async with aiohttp.request("GET", f"http://{metrics}/metrics") as reply:
                    families = text_string_to_metric_families(await reply.text())
    found = {
        f"metric {each.name}": {each.type, *(label for s in each.samples for label in s.labels)}
        for each in families
        if not re.match("python_|process_|.*_created$", each.name)
    }
    keys = [Key("default", name) for name in "abcdefgh"]
    shards = {f"{each}={Shards.of(mock.Mock(_count=1000), each)}" for each in keys}
    return found | {"routes": routes, "Leases": leases, "shards of 1000": shards}


async def _leases(client):
    """Their names and the ends of their holders, once there are both shards and a leader."""
    held = [
        re.sub("[0-9a-f]{12}", "ID", each.name) + "=" + each.spec.holder_identity[-4:]
        for each in await client.list(Lease)
        if each.name.startswith("trimtab") and each.spec.holder_identity
    ]
    return set(held) if len(held) == 4 else None


async def _ask_a_webhook(address, routes):
    """Some metrics appear only with the first request."""
    path = next(each for each in routes if each.startswith("POST:/validate/trainingruntimes."))
    request = {"uid": "1", "operation": "CREATE", "object": runtime().to_dict()}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    url = f"https://{address}{path.removeprefix('POST:')}"
    async with (
        aiohttp.ClientSession() as session,
        session.post(url, json=review, ssl=False) as reply,
    ):
        assert reply.ok
