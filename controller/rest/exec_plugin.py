"""Runs a kubeconfig's credential plugin."""

import asyncio
import base64
import json
import math
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import AwareDatetime, ValidationError

from trimtab.apis import Schema
from trimtab.controller.errors import ConfigError

# Long enough for a sign-in through a browser.
_TIMEOUT_SECONDS = 180
_MODES = ("Never", "IfAvailable", "Always")
_SHARED_WITH_PLUGIN = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


class Answer(Schema):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    # Not converted to UTC, in which the last moment of the year 9999 may not exist.
    expiration_timestamp: AwareDatetime | None = None

    def seconds_left(self, now: datetime) -> float:
        expiry = self.expiration_timestamp
        # A plugin written in Go prints the zero time, in the year 1, for "never".
        return math.inf if expiry is None or expiry.year == 1 else (expiry - now).total_seconds()


class _ExecCredential(Schema):
    status: Answer


async def run_plugin(
    plugin: Mapping[str, Any], cluster: Mapping[str, Any], authority: bytes
) -> Answer:
    command = plugin.get("command", "")
    is_interactive = _is_interactive(plugin)
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster, authority)
    info = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {each.get("name", ""): each.get("value", "") for each in plugin.get("env", ())}
    try:
        # The plugin inherits our stderr, where it tells the user how to sign in.
        process = await asyncio.create_subprocess_exec(
            command,
            *plugin.get("args", ()),
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(info)},
            stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        problem = f"cannot run the credential plugin {command!r}: {error.strerror}"
        raise ConfigError(f"{problem}\n{plugin.get('installHint', '')}".strip()) from None
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ConfigError(f"the credential plugin {command} did not finish") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise ConfigError(f"the credential plugin {command} exited with {process.returncode}")
    try:
        answer = _ExecCredential.from_json(output).status
    except ValidationError:
        answer = Answer()
    if not (answer.token or answer.client_certificate_data):
        raise ConfigError(f"the credential plugin {command} printed no token or certificate")
    return answer


def _is_interactive(plugin: Mapping[str, Any]) -> bool:
    """Whether the plugin gets our standard input, to ask for a password or a code."""
    mode, has_terminal = plugin.get("interactiveMode", "IfAvailable"), os.isatty(0)
    subject = f"the credential plugin {plugin.get('command', '')}"
    if mode not in _MODES:
        raise ConfigError(f"{subject}: interactiveMode is one of {', '.join(_MODES)}, not {mode!r}")
    if mode == "Always" and not has_terminal:
        raise ConfigError(f"{subject} has interactiveMode Always, and so needs a terminal")
    return has_terminal and mode != "Never"


def _cluster_info(cluster: Mapping[str, Any], authority: bytes) -> dict[str, Any]:
    info = {name: cluster[name] for name in _SHARED_WITH_PLUGIN if name in cluster}
    if authority:
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for each in cluster.get("extensions", ()):
        if each.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = each.get("extension")
    return info
