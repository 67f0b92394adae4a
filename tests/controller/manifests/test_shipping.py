"""An operator's Deployment, kustomize base and Helm chart."""

import asyncio
import ssl
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, SecretStr

from tests.controller.support import free_address, install
from tests.helm import helm, kustomized, objects_in
from trimtab.apis import Resource, Rule, Schema, Unstructured, crd
from trimtab.apis.admissionregistration.v1 import ValidatingWebhookConfiguration
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.controller import Config, Controller, Converter, Manager, Mutator, Validator, renaming

ODD = "{{ fail \"x\" }} {{{ $(HOME) \\ é 'a': #b GO-TEMPLATE-0-"


class CrateSpec(Schema):
    label: Annotated[str, Rule("self != ''", message=ODD)] = Field(default=ODD, description=ODD)


class Crate(Resource, group="shipping.trimtab.dev", version="v1"):
    spec: CrateSpec


class OldCrate(Resource, group="shipping.trimtab.dev", version="v1beta1", kind="Crate"):
    spec: CrateSpec


class WiderCrate(Resource, group="shipping.trimtab.dev", version="v1", kind="Crate"):
    spec: CrateSpec
    weight: int = 1


class Settings(BaseModel):
    url: str
    greeting: str = Field(default="hi", description="Two\nlines.")
    batch_size: int = 1
    is_loud: bool = True
    zones: list[str] = []
    weights: dict[str, int] = {}
    password: SecretStr | None = None


async def nothing(obj, ctx):
    pass


HOOKS = (
    Validator(Crate, nothing, match_conditions={"odd": "object.spec.label != '{{'"}),
    Mutator(Crate, nothing),
    Converter(Crate).serving(
        OldCrate,
        to_stored=lambda e: Crate(spec=e.spec),
        from_stored=lambda e: OldCrate(spec=e.spec),
    ),
)
FLAGS = [
    *("--replicas=3", "--request=cpu=2", "--limit=memory=64Mi", "--env=A=$(B) c"),
    *("--env-from-secret=keys", "--image-pull-secret=pull", "--node-selector=pool=system"),
    *("--toleration=system=yes:NoSchedule", "--toleration=spot", "--priority-class=high"),
    *(f"--greeting={ODD}", "--no-is-loud", "--zones=a", "--zones=b", "--weights=a=1"),
    "--image=registry.example.com/crates:1",
]


@pytest.fixture
def manifests(capsysbinary):
    def manifests(*flags, kind=Crate, hooks=HOOKS):
        config = Config(Settings, env_prefix="CRATES_")
        Manager(Controller(kind, nothing), *hooks, config).main(["manifests", *map(str, flags)])
        return objects_in(capsysbinary.readouterr().out.decode())

    return manifests


def pod_in(objects, name="crate-operator"):
    return objects["Deployment", name]["spec"]["template"]["spec"]


def comparable(value):
    """Without empty fields, and with the arguments as the program gets them, in any order."""
    if isinstance(value, dict):
        args = {"args": sorted(e.replace("$$", "$") for e in value.get("args", ()))}
        inner = {k: comparable(v) for k, v in value.items() if k != "helm.sh/resource-policy"}
        return {k: v for k, v in (inner | args).items() if v not in ("", [], {}, None)}
    return list(map(comparable, value)) if isinstance(value, list) else value


async def test_the_flags_shape_the_deployment(manifests, client):
    objects = manifests(*FLAGS, "--install-namespace", client.namespace)
    live = await client.create(Unstructured.from_dict(objects["Deployment", "crate-operator"]))
    pod = live["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert (live["spec"]["replicas"], pod["priorityClassName"]) == (3, "high")
    assert container["resources"] == {
        "requests": {"cpu": "2", "memory": "64Mi"},
        "limits": {"memory": "64Mi"},
    }
    assert container["env"][-1] == {"name": "A", "value": "$$(B) c"}
    assert container["envFrom"] == [{"secretRef": {"name": "keys"}}]
    assert container["args"][-4:] == ["--no-is-loud", "--zones=a", "--zones=b", "--weights=a=1"]
    assert (pod["imagePullSecrets"], pod["nodeSelector"]) == (
        [{"name": "pull"}],
        {"pool": "system"},
    )
    assert pod["tolerations"] == [
        {"key": "system", "operator": "Equal", "value": "yes", "effect": "NoSchedule"},
        {"key": "spot", "operator": "Exists"},
    ]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--replicas=-1"], "--replicas: Input should be greater"),
        (["--request=cpu=lots"], "--request: "),
        (["--request=cpu=2", "--limit=cpu=1"], "cpu is above its --limit"),
        (["--env=A"], "write each as NAME=VALUE"),
        (["--toleration=a:Never"], r"write KEY\[=VALUE\]"),
        (["--batch-size=many"], "--batch-size: Input should be a valid integer"),
        (["--password=x"], "would be readable in the Deployment"),
        (["--config=a.yaml"], "the pods would not have that file"),
    ],
)
def test_a_wrong_flag_is_named(flags, problem, manifests):
    with pytest.raises(SystemExit, match=problem):
        manifests(*flags)


def test_the_chart_and_the_base_give_what_is_printed(manifests, tmp_path):
    printed = manifests(*FLAGS, "--install-namespace=123")
    manifests(*FLAGS, "--install-namespace=123", "--kustomize", tmp_path / "base")
    assert objects_in(kustomized(tmp_path / "overlay", tmp_path / "base")) == printed

    manifests(*FLAGS, "--helm", tmp_path / "chart")
    helm("lint", "--strict", tmp_path / "chart")
    del printed["Namespace", "123"]
    templated = objects_in(helm("template", "a", tmp_path / "chart", "--namespace=123"))
    assert comparable(templated) == comparable(printed)


def test_a_charts_values_reach_the_pod_and_wrong_ones_are_refused(manifests, tmp_path):
    manifests("--helm", tmp_path)
    settings = {"url": "$(A)", "batch-size": 10**7, "is-loud": False, "weights": {"a": 10**6}}
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}
    values = {"image": "b:2", "settings": settings, "env": [{"name": "A"}], "rules": [rule]}
    objects = objects_in(helm("template", "a", tmp_path, values=values))
    [container] = pod_in(objects)["containers"]
    wanted = ["--batch-size=10000000", "--no-is-loud", "--url=$$(A)", "--weights=a=1000000"]
    assert (container["args"][-4:], container["env"][-1]) == (wanted, {"name": "A"})
    assert container["image"] == "b:2"
    assert objects["ClusterRole", "crate-operator-further"]["rules"] == [rule]
    for wrong in ({"replica": 1}, {"settings": {"password": "x"}}, {"settings": {"is-loud": "no"}}):
        with pytest.raises(AssertionError, match="values don't meet the specifications"):
            helm("template", "a", tmp_path, values=wrong)


def test_a_folder_loses_only_what_was_generated(manifests, tmp_path):
    manifests("--helm", tmp_path)
    (own := tmp_path / "templates/own.yaml").write_text("mine")
    manifests("--helm", tmp_path, kind=Unstructured.of("v1", "Pod"), hooks=())
    assert (own.read_text(), (tmp_path / "templates/crds.yaml").exists()) == ("mine", False)
    (tmp_path / "values.yaml").write_text("mine")
    with pytest.raises(SystemExit, match=r"values\.yaml was not generated"):
        manifests("--helm", tmp_path)
    assert (tmp_path / "Chart.yaml").exists()


@pytest.mark.parametrize("major", [4, pytest.param(3, marks=pytest.mark.slow)])
async def test_a_release_upgrades_its_own_crd_and_no_other_and_deletes_none(
    major, manifests, plane, client, tmp_path
):
    def release(*words):
        return helm(*words, "-n", client.namespace, kubeconfig=plane.kubeconfig, major=major)

    async def has_weight():
        live = await client.get(CustomResourceDefinition, Crate.resource_type.crd_name)
        return "weight" in live.spec.versions[0].schema_.open_api_v3_schema["properties"]

    manifests("--helm", tmp_path / "1", hooks=())
    manifests("--helm", tmp_path / "2", hooks=(), kind=WiderCrate)
    await install(client, WiderCrate)
    assert "crates.shipping.trimtab.dev is not this release's" in release(
        "install", "a", tmp_path / "1"
    )
    assert await has_weight()
    marks = {"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": client.namespace}
    handed_over = {"annotations": marks, "labels": {"app.kubernetes.io/managed-by": "Helm"}}
    await client.patch(crd(Crate), {"metadata": handed_over})
    release("upgrade", "a", tmp_path / "1", *["--force-conflicts"] * (major == 4))
    assert not await has_weight()
    release("upgrade", "a", tmp_path / "2")
    assert await has_weight()
    release("uninstall", "a")
    assert await has_weight()
    await client.delete(crd(Crate))
    await client.wait_until_gone(CustomResourceDefinition, crd(Crate).name)


async def test_a_renamed_and_moved_installation_gets_its_ca_bundles(
    manifests, plane, client, tmp_path, monkeypatch
):
    manifests("--kustomize", tmp_path / "base")
    changes = {"namePrefix": "p-", "nameSuffix": "-s", "namespace": client.namespace}
    text = kustomized(tmp_path / "overlay", tmp_path / "base", **changes)
    plane.kubectl("apply", "-f", "-", stdin=text)
    account = pod_in(objects_in(text), "p-crate-operator-s")["serviceAccountName"]
    monkeypatch.setenv("TRIMTAB_POD_ACCOUNT", account)
    monkeypatch.setenv("TRIMTAB_POD_NAME", f"{account}-5d9c7-abcde")
    kubeconfig = plane.kubeconfig_for(f"system:serviceaccount:{client.namespace}:{account}")
    plane.kubectl(
        "config",
        "set-context",
        "--current",
        "--namespace",
        client.namespace,
        "--kubeconfig",
        kubeconfig,
    )
    address, name = free_address(), crd(Crate).name
    try:
        async with Manager(*HOOKS, kubeconfig=kubeconfig, webhook_address=address):
            hooks = await client.wait_for(
                ValidatingWebhookConfiguration,
                account,
                lambda e: e.webhooks[0].client_config.ca_bundle,
            )
            definition = await client.wait_for(
                CustomResourceDefinition,
                name,
                lambda e: e.spec.conversion.webhook.client_config.ca_bundle,
            )
            for told in (
                hooks.webhooks[0].client_config,
                definition.spec.conversion.webhook.client_config,
            ):
                assert (told.service.name, told.service.namespace) == (
                    "p-crate-operator-webhooks-s",
                    client.namespace,
                )
                _, writer = await asyncio.open_connection(
                    *address.split(":"),
                    ssl=ssl.create_default_context(cadata=told.ca_bundle.decode()),
                    server_hostname=f"{told.service.name}.{told.service.namespace}.svc",
                )
                writer.close()
    finally:
        plane.kubectl("delete", "--wait=false", "-f", "-", stdin=text)
        await client.wait_until_gone(CustomResourceDefinition, name)


@pytest.mark.parametrize(
    ("account", "pod", "name"),
    [
        ("", "", "shop-webhooks"),
        ("shop-dev-shop", "shop-dev-shop-1-a", "shop-dev-shop-webhooks"),
        ("eks-shop", "shop-1-a", "shop-webhooks"),
        ("shop-manager", "shop-1-a", "shop-webhooks"),
        ("x" * 55 + "-shop", "x" * 55 + "-shabcde", "x" * 55 + "-shop-webhooks"),
    ],
)
def test_an_account_of_the_users_own_is_no_renaming(account, pod, name, monkeypatch):
    monkeypatch.setenv("TRIMTAB_POD_ACCOUNT", account)
    monkeypatch.setenv("TRIMTAB_POD_NAME", pod)
    assert renaming.renamed("shop-webhooks", "shop") == name
