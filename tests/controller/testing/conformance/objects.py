"""The kinds and objects that the cases use, in their wire form."""

CONFIG_MAPS = "/api/v1/namespaces/~/configmaps"
SECRETS = "/api/v1/namespaces/~/secrets"
SERVICES = "/api/v1/namespaces/~/services"
PODS = "/api/v1/namespaces/~/pods"
JOBS = "/apis/batch/v1/namespaces/~/jobs"
DEPLOYMENTS = "/apis/apps/v1/namespaces/~/deployments"
GADGETS = "/apis/conformance.example.com/v1/namespaces/~/gadgets"
# Cluster-wide, with no schema and no subresource.
NOTES = "/apis/conformance.example.com/v1/notes"
HOLD = "example.com/hold"

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _object(required=(), **properties):
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


def _list(items, type=None, keys=None):
    marks = {"x-kubernetes-list-type": type, "x-kubernetes-list-map-keys": keys}
    return {"type": "array", "items": items} | {k: v for k, v in marks.items() if v}


def _rule(text):
    return {"x-kubernetes-validations": [{"rule": text}]}


ESCAPED = {
    "namespace": "__namespace__",
    "dry-run": "dry__dash__run",
    "a.b/c": "a__dot__b__slash__c",
    "a__b": "a__underscores__b",
}
_SPEC = _object(
    size=_NUMBER | {"minimum": 0, "maximum": 10},
    mode=_TEXT | {"enum": ["fast", "slow"], "default": "fast"},
    code=_TEXT | {"pattern": "^[a-z]+$", "maxLength": 4},
    since=_TEXT | {"format": "date-time"},
    escaped=_object(**dict.fromkeys(ESCAPED, _TEXT))
    | _rule(" && ".join(f"(!has(self.{e}) || self.{e} != 'bad')" for e in ESCAPED.values())),
    fixed=_TEXT | _rule("self == oldSelf"),
    maybe=_TEXT | {"nullable": True},
    amount={"x-kubernetes-int-or-string": True},
    range=_object(["low", "high"], low=_NUMBER, high=_NUMBER) | _rule("self.low <= self.high"),
    limits=_object(cpu=_NUMBER | {"default": 1}, memory=_NUMBER),
    steps=_list(_TEXT) | {"maxItems": 3},
    tags=_list(_TEXT, "set"),
    ports=_list(_object(["name"], name=_TEXT, port=_NUMBER, host=_TEXT), "map", ["name"]),
    settings={"type": "object", "additionalProperties": _TEXT},
    whole={"type": "object", "additionalProperties": _TEXT, "x-kubernetes-map-type": "atomic"},
    free=_OPEN,
)


def _definition(kind, scope, schema, **version):
    plural, group = f"{kind.lower()}s", "conformance.example.com"
    version |= {"name": "v1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


DEFINITIONS = [
    _definition(
        "Gadget",
        "Namespaced",
        _object(spec=_SPEC, status=_object(phase=_TEXT, size=_NUMBER | {"minimum": 0})),
        subresources={
            "status": {},
            "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"},
        },
        selectableFields=[{"jsonPath": ".spec.mode"}],
    ),
    _definition("Note", "Cluster", _OPEN),
]


def make(api_version, kind, name="a", metadata=None, **fields):
    metadata = ({"name": name} if name else {}) | (metadata or {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name="a", data=None, **metadata):
    return make("v1", "ConfigMap", name, metadata, **({} if data is None else {"data": data}))


def gadget(name="a", metadata=None, **spec):
    return make("conformance.example.com/v1", "Gadget", name, metadata, spec=spec)


def note(name, **fields):
    return make("conformance.example.com/v1", "Note", name, **fields)


def container(name="main", **fields):
    return {"name": name, "image": "example.com/app:1", **fields}


def pod(*containers, **spec):
    return make("v1", "Pod", spec={"containers": list(containers) or [container()], **spec})


def job(pod=None, **spec):
    template = {"spec": {"restartPolicy": "Never", "containers": [container()], **(pod or {})}}
    return make("batch/v1", "Job", spec={"template": template, **spec})


def deployment(*containers, **spec):
    labels = {"app": "a"}
    template = {"metadata": {"labels": labels}, "spec": pod(*containers)["spec"]}
    spec = {"selector": {"matchLabels": labels}, "template": template, **spec}
    return make("apps/v1", "Deployment", spec=spec)


def service(**spec):
    return make("v1", "Service", spec=spec)


def with_metadata(obj, **fields):
    return obj | {"metadata": obj["metadata"] | fields}


def owner(name, **fields):
    """Of a kind that is not served, so that no collector acts on it."""
    return {
        "apiVersion": "example.com/v1",
        "kind": "Unknown",
        "name": name,
        "uid": f"uid-{name}",
        **fields,
    }
