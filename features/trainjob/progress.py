"""Takes the progress that a job's pods report, and puts it into the TrainJob's status.

The webhook server answers, so pods find and trust it just as the API server does.
"""

import asyncio
import base64
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from trimtab.apis import Schema
from trimtab.apis.admissionregistration.v1 import ValidatingWebhookConfiguration
from trimtab.apis.schema import describe
from trimtab.apis.trainer.v1alpha1 import TrainerStatus
from trimtab.controller import ApiError, Client, Invalid, Key, NotFound, TrimtabError, Watch
from trimtab.controller.renaming import renamed
from trimtab.controller.webhooks.route import Route
from trimtab.features.shared import MANAGER
from trimtab.features.token_review import bearer
from trimtab.features.trainjob.building import Missing
from trimtab.features.trainjob.throttle import Throttle
from trimtab.plugins.training.progress import Progress, audience
from trimtab.runtimes import Framework, RuntimeRegistry

if TYPE_CHECKING:
    from aiohttp import web

_CONFIGURATION = renamed(MANAGER, MANAGER)
WEBHOOKS = Watch(ValidatingWebhookConfiguration, fields={"metadata.name": _CONFIGURATION})
_LARGEST_REPORT, _READ_SECONDS = 64 * 1024, 10
_NAME = "[a-z0-9][-a-z0-9]*"


class _Report(Schema):
    trainer_status: TrainerStatus | None = None


async def registry(client: Client) -> RuntimeRegistry:
    """A registry that tells jobs where to report. Raises `Missing` until the address is known."""
    found = await client.find(ValidatingWebhookConfiguration, _CONFIGURATION)
    config = found.webhooks[0].client_config.to_dict() if found and found.webhooks else {}
    if not config.get("caBundle"):
        message = (
            f"the ValidatingWebhookConfiguration {_CONFIGURATION} is missing or has no caBundle"
        )
        raise Missing("ProgressServerNotFound", message)
    if service := config.get("service"):
        host = f"{service['name']}.{service['namespace']}.svc:{service.get('port', 443)}"
    else:
        host = urlsplit(config["url"]).netloc
    return _registry(Progress(f"https://{host}", base64.b64decode(config["caBundle"]).decode()))


@lru_cache(maxsize=1)
def _registry(plugin: Progress) -> RuntimeRegistry:
    return RuntimeRegistry(Framework.installed(plugin))


async def _answer(throttle: Throttle, client: Client, request: "web.Request") -> "web.Response":
    from aiohttp import web

    try:
        return web.json_response(await _take(throttle, client, request))
    except ValidationError as error:
        code, reason, message = 422, "Invalid", describe(error)
    except (_Refusal, Invalid, NotFound) as error:
        code, reason, message = error.code, error.reason, str(error)
    except (TrimtabError, TimeoutError):
        code, reason, message = 503, "ServiceUnavailable", "the report was not stored"
    status = {"status": "Failure", "code": code, "reason": reason, "message": message}
    return web.json_response({"kind": "Status", "apiVersion": "v1", **status}, status=code)


class _Refusal(ApiError):
    pass


async def _take(throttle: Throttle, client: Client, request: "web.Request") -> dict[str, Any]:
    key = Key(request.match_info["namespace"], request.match_info["name"])
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not (throttle.trusts(key, token) or await _is_for(key, token, client)):
        raise _Refusal("the token is not for this TrainJob", code=403, reason="Forbidden")
    body = b""
    async with asyncio.timeout(_READ_SECONDS):
        async for chunk in request.content.iter_any():
            if len(body := body + chunk) > _LARGEST_REPORT:
                message = f"a report has at most {_LARGEST_REPORT} bytes"
                raise _Refusal(message, code=413, reason="RequestEntityTooLarge")
    report = _Report.from_json(body)
    if report.trainer_status:
        await throttle.take(client, key, token, report.trainer_status)
    return report.to_dict()


async def _is_for(job: Key, token: str, client: Client) -> bool:
    user = await bearer(client, token, audience(job.namespace, job.name))
    accounts = f"system:serviceaccount:{job.namespace}:"
    return user is not None and (user.username or "").startswith(accounts)


def route(throttle: Throttle) -> Route:
    path = "/apis/" + audience(f"{{namespace:{_NAME}}}", f"{{name:{_NAME}}}")
    return Route(path, partial(_answer, throttle), "--trainjob-progress", throttle.running)
