"""Takes the progress that a job's pods report, and puts it into the TrainJob's status.

The webhook server answers, so pods find and trust it just as the API server does.
"""

import asyncio
import base64
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from trimtab.apis import ObjectMeta, Schema
from trimtab.apis.admissionregistration.v1 import ValidatingWebhookConfiguration
from trimtab.apis.schema import describe
from trimtab.apis.trainer.v1alpha1 import TrainerStatus, TrainJob
from trimtab.controller import ApiError, Client, Invalid, NotFound, TrimtabError, Watch
from trimtab.controller.renaming import renamed
from trimtab.controller.webhooks.route import Route
from trimtab.features.shared import MANAGER
from trimtab.features.token_review import bearer
from trimtab.features.trainjob.building import Missing
from trimtab.plugins.training.progress import Progress, audience
from trimtab.runtimes import Framework, RuntimeRegistry

if TYPE_CHECKING:
    from aiohttp import web

_CONFIGURATION = renamed(MANAGER, MANAGER)
WEBHOOKS = Watch(ValidatingWebhookConfiguration, fields={"metadata.name": _CONFIGURATION})
_LARGEST_REPORT, _READ_SECONDS = 64 * 1024, 10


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


async def _answer(client: Client, request: "web.Request") -> "web.Response":
    from aiohttp import web

    try:
        return web.json_response(await _take(client, request))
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


async def _take(client: Client, request: "web.Request") -> dict[str, Any]:
    namespace, name = request.match_info["namespace"], request.match_info["name"]
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    user = await bearer(client, token, audience(namespace, name))
    if not (user and (user.username or "").startswith(f"system:serviceaccount:{namespace}:")):
        raise _Refusal("the token is not for this TrainJob", code=403, reason="Forbidden")
    body = b""
    async with asyncio.timeout(_READ_SECONDS):
        async for chunk in request.content.iter_any():
            if len(body := body + chunk) > _LARGEST_REPORT:
                message = f"a report has at most {_LARGEST_REPORT} bytes"
                raise _Refusal(message, code=413, reason="RequestEntityTooLarge")
    report = _Report.from_json(body)
    if report.trainer_status:
        given, fields = report.trainer_status.to_dict(), TrainerStatus.model_fields.values()
        # What a report leaves out is no longer known, so the patch sets it to null.
        whole = {each.alias: given.get(each.alias or "") for each in fields}
        job = TrainJob.model_construct(metadata=ObjectMeta(name=name, namespace=namespace))
        await client.patch(job, {"status": {"trainerStatus": whole}}, subresource="status")
    return report.to_dict()


_NAME = "[a-z0-9][-a-z0-9]*"
ROUTE = Route(
    "/apis/" + audience(f"{{namespace:{_NAME}}}", f"{{name:{_NAME}}}"),
    _answer,
    "--trainjob-progress",
)
