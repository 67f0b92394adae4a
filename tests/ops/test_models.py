"""`trimtab models`: typed models of other projects' CRDs."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.cli.support import output_of, refusal_of
from tests.controller.support import install
from tests.upstream import upstream_files
from trimtab.apis import ObjectMeta, Resource, yaml_text
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.core.v1 import Container, PodSpec, PodTemplateSpec
from trimtab.apis.structural import structural_schema
from trimtab.controller import Client, ConfigError, Controller, Manager
from trimtab.controller.documents import read_documents
from trimtab.controller.testing import FakeCluster
from trimtab.ops.models import module_for, read_definitions

ROOT = Path(__file__).parents[2]
TEXT = {"type": "string"}
ODD_NAMES = (
    *("from", "list", "str", "json", "copy", "schema", "toDict", "model_config", "self", "None"),
    *("isCA", "isCa", "dnsIPs", "snake_case", "kebab-case", "a.b/c", "$ref", "_x", "9", "größe"),
    *("properties", 'quo"te\\', "名前"),
)


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


SPEC = fields(
    ["size"],
    size={"type": "integer", "minimum": 1, "description": 'Ends """ a docstring \\N\0.\r"'},
    mode={"type": "string", "enum": ["fast", 'sl"ow'], "default": "fast"},
    port={"x-kubernetes-int-or-string": True},
    ratio={"type": "number"},
    at={"type": "string", "format": "date-time"},
    free={"x-kubernetes-preserve-unknown-fields": True},
    open=fields(known=TEXT) | {"x-kubernetes-preserve-unknown-fields": True},
    rules={"type": "array", "items": fields(["name"], name=TEXT)},
    gaps={"type": "array", "items": {"type": "integer", "nullable": True}},
    byZone={"type": "object", "additionalProperties": fields(weight={"type": "integer"})},
    any=fields(field=fields(schema=TEXT)),
    odd=fields(**dict.fromkeys(ODD_NAMES, TEXT)),
    template=structural_schema(PodTemplateSpec),
    # It has a pod template's two fields, but is none.
    other=fields(metadata={"type": "object"}, spec=fields(containers={"type": "integer"})),
)
STORED = {
    "size": 2,
    "mode": 'sl"ow',
    "port": "80",
    "ratio": 0.5,
    "at": "2026-01-02T03:04:05Z",
    "free": [{"a": 1}],
    "open": {"known": "a", "unknown": {"b": 2}},
    "rules": [{"name": "a"}],
    "gaps": [1, None],
    "byZone": {"a": {"weight": 0}},
    "any": {"field": {"schema": ""}},
    "odd": {name: name for name in ODD_NAMES},
    "template": {"spec": {"containers": [{"name": "a", "resources": {"limits": {"cpu": "1"}}}]}},
    "other": {"spec": {"containers": 1}},
}


def definition(kind="Gizmo", group="others.example.com", scope="Namespaced", spec=SPEC):
    def version(name, **more):
        schema = fields(spec=spec, status=fields(replicas={"type": "integer"}), name=TEXT)
        return {"name": name, "served": True, "schema": {"openAPIV3Schema": schema}} | more

    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.replicas"}
    versions = [
        version("v1beta1", storage=False),
        version("v1", storage=True, subresources={"status": {}, "scale": scale}),
    ]
    names = {"kind": kind, "plural": f"{kind.lower()}es"}
    whole = {"group": group, "scope": scope, "names": names, "versions": versions}
    metadata = {"name": f"{names['plural']}.{group}"}
    return CustomResourceDefinition.from_dict({"metadata": metadata, "spec": whole})


def imported(text, path):
    path.write_text(text, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def mypy(*files):
    command = [sys.executable, "-m", "mypy", "--strict", *files]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


def undeclared(value):
    """The fields that a model kept without knowing them."""
    if isinstance(value, BaseModel):
        return [*value.model_extra, *undeclared(vars(value))]
    inner = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return [name for each in inner for name in undeclared(each)]


@pytest.fixture(scope="module")
def gizmos(tmp_path_factory):
    return imported(module_for([definition()], None), tmp_path_factory.mktemp("a") / "gizmos.py")


async def test_models_from_a_cluster_read_and_write_every_field(control_plane, tmp_path):
    async with Client(control_plane.kubeconfig) as client:
        await install(client, definition())
        where = ("--kubeconfig", control_plane.kubeconfig)
        text = output_of("models", "--from-cluster=gizmoes.others.example.com", *where)
        assert output_of("models", "--from-cluster=others.example.com", *where) == text
        assert "did you mean gizmoes.others" in refusal_of(
            "models", "--from-cluster=gizmos.others.example.com", *where
        )
        models = imported(text, tmp_path / "models.py")
        sent = models.Gizmo.from_dict({"metadata": {"name": "a"}, "spec": STORED, "name": "own"})
        read = await client.update(await client.create(sent))
    assert (read.to_dict()["spec"], read.metadata.generation) == (STORED, 1)
    assert (read.name, read.name_, read.spec.odd.snake_case) == ("a", "own", "snake_case")
    assert (read.spec.odd.dns_ips, read.spec.odd.from_) == ("dnsIPs", "from")
    assert undeclared(read) == ["unknown"]
    assert type(read.spec.template) is PodTemplateSpec is not type(read.spec.other)


def test_models_are_typed_for_mypy(gizmos):
    user = Path(gizmos.__file__).with_name("user.py")
    user.write_text(
        "from gizmos import Gizmo, GizmoSpec, Odd, Rule\n"
        "gizmo = Gizmo(spec=GizmoSpec(size=1, rules=[Rule(name='a')], odd=Odd(from_='b')))\n"
        "wrong: str = gizmo.spec.size\n"
        "GizmoSpec()\n"
    )
    *errors, _ = mypy(gizmos.__file__, user).splitlines()
    assert [each.split("/")[-1][:9] for each in errors] == ["user.py:3", "user.py:4"], errors


async def test_models_are_external_and_work_on_the_fake(gizmos):
    async def reconcile(gizmo, ctx):
        gizmo.status = gizmos.GizmoStatus(replicas=gizmo.spec.size)

    controller = Controller(gizmos.Gizmo, reconcile)
    assert Manager(controller).manifests(crds_only=True) == []
    template = PodTemplateSpec(spec=PodSpec(containers=[Container(name="a")]))
    spec = gizmos.GizmoSpec(size=1, template=template)
    spec.rules.append(gizmos.Rule(name="a"))
    assert list(spec.to_dict()) == ["size", "rules", "template"]
    async with FakeCluster(controller) as cluster:
        made = await cluster.client.create(gizmos.Gizmo(metadata=ObjectMeta(name="a"), spec=spec))
        await cluster.client.scale(made, 3)
        await cluster.settle()
        assert (await cluster.client.scale(made)).status.replicas == 3


def test_a_value_that_a_later_crd_adds_is_read(gizmos):
    assert gizmos.GizmoSpec.from_dict({"size": 0, "mode": "new"}).mode == "new"


def test_versions_scopes_and_kinds_of_one_name(tmp_path):
    small = fields(a=TEXT)
    definitions = [
        definition(spec=small),
        definition(group="more.example.com", scope="Cluster", spec=small),
        definition(kind="Condition", spec=small),
        definition(spec=small),
    ]
    models = imported(module_for(definitions, "v1beta1"), tmp_path / "models.py")
    types = [
        each.resource_type for each in (models.Gizmo, models.MoreGizmo, models.OthersCondition)
    ]
    assert [(each.kind, each.version, each.namespaced) for each in types] == [
        ("Gizmo", "v1beta1", True),
        ("Gizmo", "v1beta1", False),
        ("Condition", "v1beta1", True),
    ]


def test_a_file_gives_its_crds_and_what_is_wrong_is_named(tmp_path):
    file, output = tmp_path / "all.yaml", tmp_path / "models.py"
    body = definition(spec=fields(a=TEXT)).to_dict()
    other = {"apiVersion": "v1", "kind": "Namespace"}
    file.write_text(yaml_text.dump([other, body]), encoding="utf-16")
    assert output_of("models", file, "-o", output) == ""
    assert "class Gizmo(" in (good := output.read_text())
    assert "serves no version v2; it has v1, v1beta1" in refusal_of("models", file, "--version=v2")
    for wrong, problem in (
        (other, "has no CustomResourceDefinition"),
        (body | {"apiVersion": "apiextensions.k8s.io/v1beta1"}, "must be of"),
        (body | {"spec": {"versions": 1}}, "spec.versions"),
        (body | {"spec": {}}, "needs spec.group"),
        (definition(spec={"type": "object", "properties": ["a"]}).to_dict(), "is no schema"),
    ):
        file.write_text(yaml_text.dump([wrong]))
        assert problem in refusal_of("models", file, "-o", output)
    assert output.read_text() == good


def test_upstreams_crds_give_models_that_hold_its_examples(tmp_path):
    files = upstream_files("**/*.yaml")
    sources = [e for e in files if "\nkind: CustomResourceDefinition" in e.read_text()]
    text = module_for(list(read_definitions(sources)), None)
    models = imported(text, tmp_path / "upstream.py")
    assert "Success" in mypy(models.__file__)
    kinds = {
        (each.resource_type.api_version, each.resource_type.kind): each
        for each in vars(models).values()
        if isinstance(each, type) and Resource in each.__bases__
    }
    examples = [*upstream_files("trainer/runtimes/*.yaml"), *upstream_files("sedna/*/crd-s*/*/*")]
    bodies = [each.body for each in read_documents([e for e in examples if "kustom" not in e.name])]
    known = [(kinds[key], e) for e in bodies if (key := (e["apiVersion"], e["kind"])) in kinds]
    assert len(known) > 8
    for kind, body in known:
        assert kind.from_dict(body).to_dict() == body


def test_a_missing_generator_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "datamodel_code_generator", None)
    with pytest.raises(ConfigError, match="install trimtab's `models` extra"):
        module_for([definition()], None)
