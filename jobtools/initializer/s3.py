"""Downloads an object, or all under a prefix, from S3 or a server that speaks its protocol."""

import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

from trimtab.jobtools.initializer.request import Hopeless, Request
from trimtab.jobtools.storage import Credential, explain, place_at, urls

_AT_ONCE, _CHUNK = 8, 8 * 2**20


def download(request: Request) -> int:
    url, credential = f"s3://{request.location}", credentials_from(request.settings)
    try:
        names = place_at(url, credential()).files()
    except FileNotFoundError as error:
        raise Hopeless(explain(error)) from None
    ignored, target = request.patterns("IGNORE_PATTERNS"), place_at(str(request.directory))

    def is_wanted(name: str) -> bool:
        key = f"{request.location}/{name}".partition("/")[2].rstrip("/")
        return not any(fnmatchcase(text, pattern) for text in (name, key) for pattern in ignored)

    def fetch(name: str) -> None:
        source = place_at(url, credential()) / name
        with source.open() as file, (target / (name or urls.name_of(url))).write() as copy:
            shutil.copyfileobj(file, copy, _CHUNK)

    wanted = list(filter(is_wanted, names))
    for name in filter(None, wanted):
        if not urls.is_relative(name):
            raise Hopeless(f"the key {name!r} under {url} leads out of {request.directory}")
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return len(list(threads.map(fetch, wanted)))


def credentials_from(settings: Mapping[str, str]) -> Callable[[], Credential]:
    """The given keys, or else the pod's own identity, or else none. A role's keys expire."""
    from botocore import credentials, exceptions, session

    key, secret = settings.get("ACCESS_KEY_ID"), settings.get("SECRET_ACCESS_KEY")
    endpoint, region = settings.get("ENDPOINT", ""), settings.get("REGION", "")
    if bool(key) != bool(secret):
        raise Hopeless("set both ACCESS_KEY_ID and SECRET_ACCESS_KEY, or neither")
    if endpoint and "://" not in endpoint:
        endpoint = f"https://{endpoint}"
    aws = session.Session()
    identity = credentials.Credentials(key, secret) if key else aws.get_credentials()
    if role := settings.get("ROLE_ARN"):
        if identity is None:
            raise Hopeless("ROLE_ARN needs keys, or a pod with an identity, to assume the role")
        aws.set_config_variable("region", region or "us-east-1")
        fetcher = credentials.AssumeRoleCredentialFetcher(aws.create_client, identity, role)
        identity = credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "role")

    def current() -> Credential:
        if identity is None:
            return Credential(endpoint, "", "", region=region)
        try:
            now = identity.get_frozen_credentials()
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise OSError(f"cannot get credentials: {error}") from None
        return Credential(endpoint, now.access_key, now.secret_key, now.token or "", region)

    return current
