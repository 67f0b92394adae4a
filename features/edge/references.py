"""The Datasets, Models, Secrets and URLs that an edge object names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import Dataset, Model, Reference
from trimtab.apis.kinds import R
from trimtab.controller import Context
from trimtab.edge.folders import FOLDER, is_folder
from trimtab.edge.protocol import STATE_DIRECTORY, Location
from trimtab.edge.samples import FORMATS
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.groups import group_of
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.naming import find_named
from trimtab.jobtools.storage import Credential, urls

KEYS = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
# The most characters in an S3 endpoint or key. They are limited because every worker gets them.
_LONGEST = 4096


@dataclass(frozen=True)
class Source:
    """A URL that has been checked, and for S3 the Secret that opens it."""

    url: str
    secret: str | None = None
    credential: Credential | None = None

    @property
    def is_on_host(self) -> bool:
        return not urls.is_remote(self.url)

    @property
    def location(self) -> Location:
        return Location(url=self.url, credential=self.credential)

    def at(self, url: str) -> Self:
        return replace(self, url=url)

    def __truediv__(self, name: str) -> Self:
        return self.at(urls.join(self.url, name))


async def gather(
    owner: Resource,
    ctx: Context,
    *,
    datasets: Iterable[Reference] = (),
    models: Iterable[Reference | None] = (),
    secrets: Iterable[str | None] = (),
) -> list[Resource]:
    """Read the named objects that exist, and the Secrets that the Datasets and Models name."""
    group, client = group_of(owner), ctx.client
    dataset_names = dict.fromkeys(each.name for each in datasets)
    found = [await find_named(client, group.dataset, name) for name in dataset_names]
    found_models = [await find_named(client, group.model, each.name) for each in models if each]
    named: list[Dataset | Model] = [each for each in (*found, *found_models) if each]
    secret_names = {*secrets, *(each.spec.credential_name for each in named)}
    read = [await find_named(client, Secret, name) for name in sorted(filter(None, secret_names))]
    return [*named, *filter(None, read)]


class References:
    """Resolves references among `objects`. Each method raises `Blocked`, naming the field."""

    def __init__(
        self, owner: Resource, objects: Sequence[Resource], settings: EdgeSettings
    ) -> None:
        self.namespace = owner.namespace
        self._group, self._roots = group_of(owner), urls.roots_for(owner.namespace, settings.roots)
        self._by_name = defaultdict[str, list[Resource]](list)
        for each in objects:
            if each.namespace in ("", owner.namespace or each.namespace):
                self._by_name[each.name].append(each)

    def model(self, field: str, reference: Reference) -> tuple[Model, Source]:
        model = self._get(field, self._group.model, reference.name)
        spec = model.spec
        return model, self.source(f"Model {model.name}: spec.url", spec.url, spec.credential_name)

    def dataset(self, field: str, reference: Reference) -> tuple[Dataset, Source]:
        dataset = self._get(field, self._group.dataset, reference.name)
        return dataset, self.dataset_source(dataset)

    def dataset_source(self, dataset: Dataset) -> Source:
        spec, title = dataset.spec, f"Dataset {dataset.name}"
        if spec.format.lower() not in (*FORMATS, FOLDER):
            problem = f"{spec.format!r} is not txt or csv, nor folder"
            raise Blocked("InvalidSpec", f"{title}: spec.format: {problem}")
        if is_folder(spec.format) and not _can_be_listed(spec.url):
            problem = "a folder is a host path or an s3 URL, below the root or the bucket"
            raise Blocked("InvalidSpec", f"{title}: spec.url: {problem}")
        if not spec.node_name:
            raise Blocked("InvalidSpec", f"{title}: spec.nodeName: name the node that counts it")
        return self.source(f"{title}: spec.url", spec.url, spec.credential_name)

    def source(self, field: str, url: str, secret: str | None = None) -> Source:
        try:
            url = urls.checked(url)
        except ValueError as error:
            raise Blocked("InvalidSpec", f"{field}: {error}") from None
        if secret and url.startswith("s3://"):
            return Source(url, secret, _credential(self._get(field, Secret, secret)))
        is_allowed = urls.is_within(url, self._roots) and not urls.is_within(url, [STATE_DIRECTORY])
        if not (urls.is_remote(url) or is_allowed):
            roots = f"{', '.join(self._roots)} (--allowed-root)"
            raise Blocked("PathNotAllowed", f"{field}: {url} is outside the allowed roots {roots}")
        return Source(url)

    def _get(self, field: str, kind: type[R], name: str) -> R:
        for each in self._by_name[name]:
            if isinstance(each, kind):
                return each
        word = kind.resource_type.kind
        message = f"{field}: there is no {word} {name!r}"
        raise Blocked(f"{word}NotFound", message, is_unwatched=kind is Secret)


def writable(field: str, source: Source) -> Source:
    if urls.is_web(source.url):
        raise Blocked("InvalidSpec", f"{field}: it is written to, so it cannot be an http(s) URL")
    return source


def _can_be_listed(url: str) -> bool:
    return not urls.is_web(url) and "/" in url.removeprefix("s3://").rstrip("/")


def _credential(secret: Secret) -> Credential:
    def bad(problem: str) -> Blocked:
        return Blocked("InvalidSecret", f"Secret {secret.name}: {problem}", is_unwatched=True)

    values = {key: each.decode(errors="replace") for key, each in secret.data.items()}
    values |= secret.string_data
    for key in KEYS:
        if not values.get(key, "").strip():
            raise bad(f"it has no key {key}")
    if not (endpoint := urls.s3_endpoint(secret.metadata.annotations)):
        raise bad("it has no annotation s3-endpoint, such as s3.amazonaws.com")
    if max(len(endpoint), *(len(values[key]) for key in KEYS)) > _LONGEST:
        raise bad(f"its endpoint and its keys have at most {_LONGEST} characters each")
    return Credential(endpoint, *(values[key].strip() for key in KEYS))
