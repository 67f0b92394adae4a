"""Makes a kustomize base of an installation's objects."""

from collections.abc import Sequence
from typing import Any

from trimtab.apis import Resource, yaml_text
from trimtab.controller.manifests.folders import MARK

KUSTOMIZATION = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
_CRD = "CustomResourceDefinition"
_CONVERSION = "spec/conversion/webhook/clientConfig/service"

# The references that kustomize does not know, and must follow when it renames or moves objects.
REFERENCES: dict[str, Any] = {
    "nameReference": [
        *(
            {"kind": kind, "fieldSpecs": [{"kind": "ClusterRole", "path": "rules/resourceNames"}]}
            for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
        ),
        {
            "kind": "Service",
            "version": "v1",
            "fieldSpecs": [{"kind": _CRD, "path": f"{_CONVERSION}/name"}],
        },
    ],
    "namespace": [{"kind": _CRD, "path": f"{_CONVERSION}/namespace"}],
    # A manager that starts pods from its own image has the image's name in a variable.
    "images": [{"kind": "Deployment", "path": "spec/template/spec/containers[]/env[]/value"}],
}


def base(objects: Sequence[Resource]) -> dict[str, str]:
    """The text of each file, by name."""
    files: dict[str, list[Any]] = {}
    for each in objects:
        name = "crds.yaml" if each.kind == _CRD else "manager.yaml"
        files.setdefault(name, []).append(each.to_dict())
    listed = {"resources": list(files), "configurations": ["references.yaml"]}
    files |= {"kustomization.yaml": [KUSTOMIZATION | listed], "references.yaml": [REFERENCES]}
    header = f"# {MARK} Patch it in an overlay.\n"
    return {name: header + yaml_text.dump(documents) for name, documents in files.items()}
