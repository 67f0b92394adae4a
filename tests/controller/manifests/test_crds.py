"""An operator's manifests hold no CRD of another project."""

import pytest

from tests.controller.support import Widget, reconcile_widget
from trimtab.apis import Resource, Schema, Unstructured
from trimtab.apis.ray.v1 import RayJob
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import ConfigError, Controller, Converter, Manager
from trimtab.controller.testing import FakeCluster


class CertificateSpec(Schema):
    secret_name: str


class Certificate(Resource, group="cert-manager.io", version="v1", external=True):
    spec: CertificateSpec


class OurCertificate(Certificate):
    pass


class OurTrainJob(TrainJob):
    pass


@pytest.mark.parametrize("kind", [Certificate, OurCertificate, TrainJob, OurTrainJob, RayJob])
def test_only_the_operators_own_kinds_are_printed(kind, capsys):
    manager = Manager(*(Controller(each, reconcile_widget) for each in (kind, Widget)))
    manager.main(["manifests", "--crds"])
    printed, note = capsys.readouterr()
    assert printed.count("kind: CustomResourceDefinition") == 1
    assert "replaces the CRDs widgets.library.trimtab.dev. " in note
    roles = [each for each in manager.manifests() if each.kind == "ClusterRole"]
    assert any(kind.resource_type.plural in rule.resources for rule in roles[0].rules)


def test_an_external_kind_can_be_neither_listed_nor_converted():
    with pytest.raises(ConfigError, match="Certificate is external"):
        Manager(crds=[Certificate]).manifests()
    with pytest.raises(TypeError, match="Certificate is external"):
        Converter(Certificate)


async def test_the_fake_keeps_the_fields_that_a_model_of_an_external_kind_lacks():
    spec = {"secretName": "tls", "dnsNames": ["shop.example.com"]}
    async with FakeCluster(crds=[Certificate]) as cluster:
        whole = Unstructured.of("cert-manager.io/v1", "Certificate")
        await cluster.client.create(whole(metadata={"name": "shop"}, spec=spec))
        await cluster.client.update(await cluster.client.get(Certificate, "shop"))
        assert (await cluster.client.get(whole, "shop"))["spec"] == spec
