"""Gets the token of a kubeconfig's `auth-provider`, which is most often OIDC."""

import base64
import json
import math
import os
import ssl
from datetime import datetime
from typing import Any

from trimtab.controller.errors import ConfigError
from trimtab.controller.rest.kubeconfig import Target

# Credentials are read again each minute, and a token must last until then.
_EXPIRY_MARGIN = 70
_TIMEOUT_SECONDS = 30


async def provider_token(target: Target, now: datetime) -> str:
    """An expired token is refreshed, and the new one saved to the kubeconfig as kubectl does."""
    try:
        # Imported on use, because the package takes 40 MiB of memory.
        from kubernetes_asyncio.client import Configuration
        from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

        files: Any = KubeConfigMerger(os.pathsep.join(map(str, target.files)))
        loader: Any = KubeConfigLoader(
            files.config, target.context, config_persister=lambda _: files.save_changes()
        )
        user = files.config["users"].get_with_name(loader.current_context["context"]["user"])
        provider = user["user"]["auth-provider"]
        if provider["name"] != "oidc":
            await loader.load_and_set(loaded := Configuration())
            return str(loaded.api_key["BearerToken"]).removeprefix("Bearer ")
        # The loader fails on claims in URL-safe base64, and does not verify the issuer.
        settings = provider["config"].value
        margin = _EXPIRY_MARGIN if settings.get("refresh-token") else 0
        if _expiry(settings.get("id-token")) < now.timestamp() + margin:
            await _refresh(settings)
            files.save_changes()
        return str(settings["id-token"])
    except Exception as error:
        raise ConfigError(f"the kubeconfig's auth-provider gave no token: {error}") from error


def _expiry(token: str | None) -> float:
    if not token:
        return -math.inf
    _, claims, _ = token.split(".")
    return float(json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", math.inf))


async def _refresh(settings: dict[str, str]) -> None:
    import aiohttp

    if not settings.get("refresh-token"):
        raise ValueError("the id-token has expired, and there is no refresh-token; sign in again")
    authority = base64.b64decode(settings.get("idp-certificate-authority-data", "")).decode()
    tls = ssl.create_default_context(
        cafile=settings.get("idp-certificate-authority"), cadata=authority or None
    )
    form = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
    form["client_id"] = settings["client-id"]
    if secret := settings.get("client-secret"):
        form["client_secret"] = secret
    discovery = f"{settings['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
    async with aiohttp.ClientSession(raise_for_status=True, trust_env=True, timeout=timeout) as web:
        endpoint = (await (await web.get(discovery, ssl=tls)).json())["token_endpoint"]
        answer = await (await web.post(endpoint, data=form, ssl=tls)).json()
    settings["id-token"] = answer["id_token"]
    settings["refresh-token"] = answer.get("refresh_token") or settings["refresh-token"]
