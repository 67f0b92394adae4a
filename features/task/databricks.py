"""Submits, follows and cancels runs on Databricks."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from trimtab.apis.core.v1 import Secret
from trimtab.apis.flyte.spark import SparkTask
from trimtab.apis.task.v1alpha1 import DatabricksRun, Task
from trimtab.controller import Context, TrimtabError
from trimtab.features.naming import find_named
from trimtab.features.shared import FULL_IMAGE
from trimtab.plugins.tasks.settings import TaskSettings
from trimtab.plugins.tasks.spark.databricks import SECRET_KEY, secret_name
from trimtab.plugins.tasks.states import State, state_of_run, systems_fault

_RUNS = "/api/2.1/jobs/runs"
_THREADS, _REQUEST_SECONDS, _RETRY_SECONDS = 8, 15, 2
_NO_SDK = f"for databricks-sdk, the manager needs {FULL_IMAGE}, or the extra trimtab[tasks]"


class Unavailable(TrimtabError):
    """Nothing is known of the request's outcome, and a later one may work."""


class NoAccess(Unavailable):
    """The request was not carried out, for want of a valid token, the SDK or an allowed host."""


class Refused(TrimtabError):
    """The request can never succeed, so a retry is of no use."""


class Databricks:
    def __init__(self, settings: TaskSettings) -> None:
        self._allowed = settings.databricks
        # The SDK blocks, and must not take the threads in which names are resolved.
        self._threads = ThreadPoolExecutor(_THREADS, "databricks")
        # A Secret is often deleted along with its Task, whose run must still be cancelled.
        self._last_tokens: dict[str | None, str] = {}

    async def submit(
        self, task: Task, run: DatabricksRun, body: dict[str, Any], ctx: Context
    ) -> None:
        """Sets `run.id`. A second call with the same idempotency token finds the same run."""
        reply = await self._call(task, run, ctx, "POST", "submit", body=body)
        if not isinstance(reply.get("run_id"), int):
            raise Unavailable(f"{run.host} answered with no run_id")
        run.id = reply["run_id"]

    async def observe(self, task: Task, run: DatabricksRun, ctx: Context) -> State:
        try:
            reply = await self._call(task, run, ctx, "GET", "get", query={"run_id": run.id})
        except Refused as error:
            return systems_fault("RunLost", str(error))
        run.url = reply.get("run_page_url")
        return state_of_run(reply.get("state") or {})

    async def cancel(self, task: Task, run: DatabricksRun, ctx: Context) -> bool:
        """Ask Databricks to cancel the run, and return whether the run had already ended."""
        if (await self.observe(task, run, ctx)).phase in ("Succeeded", "Failed"):
            return True
        await self._call(task, run, ctx, "POST", "cancel", body={"run_id": run.id})
        return False

    def forget(self, task: Task) -> None:
        self._last_tokens.pop(task.metadata.uid, None)

    async def token(self, task: Task, ctx: Context) -> str:
        spec, _ = SparkTask.read(task.spec.custom)
        name, token = secret_name(spec), spec.databricks_token
        if not token and (secret := await find_named(ctx.client, Secret, name)):
            data = secret.data
            values = [data[SECRET_KEY]] if SECRET_KEY in data else list(data.values())
            token = values[0].decode("utf-8-sig", "replace") if len(values) == 1 else ""
        # A token that was read from a file ends in a line break.
        token = token.strip() or self._last_tokens.get(task.metadata.uid, "")
        if not token:
            raise NoAccess(f"there is no Secret {name!r} with the key {SECRET_KEY!r}")
        if not (token.isascii() and token.isprintable()):
            raise NoAccess("the Databricks token is not one line of ASCII")
        self._last_tokens[task.metadata.uid] = token
        return token

    async def _call(
        self, task: Task, run: DatabricksRun, ctx: Context, method: str, action: str, **data: Any
    ) -> dict[str, Any]:
        # Whoever may write a status can name any host there.
        if run.host not in self._allowed:
            raise NoAccess(f"the manager does not allow {run.host}")
        token = await self.token(task, ctx)
        send = partial(_send, run.host, token, method, action, data)
        return await asyncio.get_running_loop().run_in_executor(self._threads, send)


def check_sdk() -> None:
    """Raises `Refused` if the SDK is missing, since waiting would not bring the package."""
    if not (find_spec("databricks") and find_spec("databricks.sdk")):
        raise Refused(_NO_SDK)


def _send(host: str, token: str, method: str, action: str, data: dict[str, Any]) -> dict[str, Any]:
    try:
        from databricks.sdk import errors
        from databricks.sdk.core import ApiClient
    except ImportError:
        raise NoAccess(_NO_SDK) from None
    config = _config_class()(
        host=host,
        token=token,
        auth_type="pat",
        http_timeout_seconds=_REQUEST_SECONDS,
        retry_timeout_seconds=_RETRY_SECONDS,
    )
    try:
        reply = ApiClient(config).do(method, f"{_RUNS}/{action}", **data)
    except (OSError, ValueError) as error:
        cause = error.__cause__ if isinstance(error, TimeoutError) and error.__cause__ else error
        # Cut the message where the SDK goes on to list its settings or the whole request.
        text = str(cause).split(". Config: ")[0].split("Request log:")[0].replace(token, "***")
        message = f"cannot {action} the run on {host}: {text.strip()}"
        if isinstance(error, errors.Unauthenticated | errors.PermissionDenied):
            raise NoAccess(message) from None
        is_final = isinstance(error, errors.BadRequest | errors.NotFound)
        raise (Refused if is_final else Unavailable)(message) from None
    return reply if isinstance(reply, dict) else {}


@cache
def _config_class() -> type[Any]:
    from databricks.sdk.core import Config

    class ExplicitConfig(Config):
        """Takes nothing from the manager's environment, and asks the host nothing beforehand."""

        @classmethod
        def attributes(cls) -> Any:
            # The base method looks for attributes only in `cls`, and would miss inherited ones.
            return Config.attributes()

        def _load_from_env(self) -> None:
            pass

        def _resolve_host_metadata(self) -> None:
            pass

    return ExplicitConfig
