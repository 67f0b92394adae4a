"""Makes a Helm chart of an installation's objects."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import PydanticUndefined, to_jsonable_python

from trimtab.apis import ObjectMeta, Resource, yaml_text
from trimtab.apis.rbac.v1 import Subject
from trimtab.controller.flags import Flag, Given, plain_value
from trimtab.controller.manifests import go_templates as go
from trimtab.controller.manifests.folders import MARK
from trimtab.controller.manifests.installation import HOLD_USERS_DATA, bound_role

# Make a chart's objects with these two. They become the release's namespace and the value `image`.
NAMESPACE, IMAGE = "helm-release-namespace", "helm.values/image"
_PLACEHOLDERS = {NAMESPACE: ".Release.Namespace", IMAGE: ".Values.image"}
_JSON_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
_HELPERS = Path(__file__).with_name("helpers.template")
_HEADER = f"{{{{- /* {MARK} */}}}}\n"


class Chart:
    """`flags` become the values under `settings`, with those in `given` filled in.

    The settings that are named in `fixed` have shaped the objects, and so cannot be changed.
    """

    def __init__(
        self,
        name: str,
        image: str,
        flags: Iterable[Flag] = (),
        given: Given | None = None,
        fixed: Collection[str] = (),
    ) -> None:
        self._name, self._given, self._fixed = name, given or {}, fixed
        # A secret would be readable in the pod's arguments.
        self._flags = {each.name: each for each in flags if not each.is_secret}
        self._templates = defaultdict[str, list[str]](list)
        self._notes: list[str] = []
        self._values: dict[str, tuple[str, Any]] = {}
        self.value("image", "The manager's image.", image)

    def value(self, name: str, help: str, default: Any) -> str:
        """Declare a value, and return the expression for it."""
        self._values[name] = help, default
        return f".Values.{name}"

    def require(self, condition: str, message: str) -> None:
        refusal = (
            f"{{{{- if not ({condition}) }}}}{{{{ fail {go.quoted(message)} }}}}{{{{ end }}}}\n"
        )
        self._templates["manager.yaml"].append(refusal)

    def add(self, file: str, obj: Resource | dict[str, Any], condition: str = "") -> None:
        """Add an object to a template, for the releases in which `condition` holds."""
        body = obj if isinstance(obj, dict) else obj.to_dict()
        if body["kind"] == "Namespace" and body["metadata"]["name"] == NAMESPACE:
            return  # Helm keeps the release in it, so it must exist before and after.
        if body["kind"] in HOLD_USERS_DATA:
            condition = self._keep(body, condition)
        elif body["kind"] in ("DaemonSet", "Deployment", "StatefulSet"):
            self._open_pod(body["spec"]["template"]["spec"])
        text = f"---\n{go.template(body, _PLACEHOLDERS)}"
        wrapped = f"{{{{- if {condition} }}}}\n{text}{{{{- end }}}}\n" if condition else text
        self._templates[file].append(wrapped)

    def add_manager(self, deployment: Resource, arguments: Sequence[Any] = ()) -> None:
        """Add the Deployment. What it has now become the defaults of the values that shape it."""
        body = deployment.to_dict()
        pod = body["spec"]["template"]["spec"]
        [container] = pod["containers"]
        for place, field, help, empty in (
            (body["spec"], "replicas", "How many pods the manager has.", 1),
            (container, "resources", "What each pod asks for, and its limits.", {}),
            (container, "envFrom", "Secrets and ConfigMaps whose keys become variables.", []),
            (pod, "imagePullSecrets", "Each as `name: NAME`.", []),
            (pod, "nodeSelector", "The labels that the manager's nodes must have.", {}),
            (pod, "tolerations", "The taints that the manager tolerates.", []),
            (pod, "affinity", "As in a pod's spec.", {}),
            (pod, "priorityClassName", "The priority class of the manager's pods.", ""),
        ):
            place[field] = go.Value(self.value(field, help, place.get(field, empty)))
        variables = self.value("env", "Further variables, each with `name` and `value`.", [])
        container["env"] = [*container.get("env", ()), *go.each_of(variables)]
        settled = [f"--{k}={v}" for k, v in self._given.items() if NAMESPACE in str(v)]
        container["args"] += [*arguments, *settled, *self._as_flags(".Values.settings")]
        self._templates["manager.yaml"].append(f"---\n{go.template(body, _PLACEHOLDERS)}")
        rules = self.value("rules", "Further RBAC rules of the manager, in the whole cluster.", [])
        account = Subject(kind="ServiceAccount", name=self._name, namespace=NAMESPACE)
        metadata = ObjectMeta(name=f"{self._name}-further", labels=deployment.metadata.labels)
        role, binding = bound_role(metadata, [], account)
        self.add("manager.yaml", role.to_dict() | {"rules": go.Value(rules)}, rules)
        self.add("manager.yaml", binding, rules)

    def files(self, version: str = "0.1.0") -> dict[str, str]:
        """The text of each file, by its path in the chart."""
        about = {"apiVersion": "v2", "name": self._name, "version": version}
        about["description"] = f"Installs {self._name} with its CRDs."
        templates = {name: "".join(texts) for name, texts in self._templates.items()}
        templates["_helpers.tpl"] = _HELPERS.read_text().replace("CHART", self._name)
        templates["NOTES.txt"] = "".join(self._notes)
        return {
            "Chart.yaml": f"# {MARK}\n{yaml_text.dump([about])}",
            "values.yaml": f"# {MARK} Keep your own values in another.\n{self._values_text()}",
            "values.schema.json": json.dumps(self._schema(), indent=2) + "\n",
            **{f"templates/{name}": _HEADER + text for name, text in templates.items()},
        }

    def _keep(self, body: dict[str, Any], condition: str) -> str:
        """Never delete the object. The returned condition leaves out one that another has made.

        This is how CRDs are upgraded too, which Helm never does for those in `crds/`.
        """
        kind, metadata = body["kind"], body["metadata"]
        metadata.setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"
        # As one line of JSON a schema is a third of the size, and a release must fit in a Secret.
        for version in body.get("spec", {}).get("versions", ()):
            version["schema"] = go.Compact(version["schema"])
        words = body["apiVersion"], kind, metadata.get("namespace", ""), metadata["name"]
        live = f"lookup {' '.join(_PLACEHOLDERS.get(each) or go.quoted(each) for each in words)}"
        is_foreign = f'include "{self._name}.foreign" (list .Release ({live}))'
        note = f"The {kind} {metadata['name']} is not this release's, so it was left as it is."
        is_wanted = f"({condition or 'true'})"
        self._notes.append(
            f"{{{{- if and {is_wanted} ({is_foreign}) }}}}\n{note}\n{{{{- end }}}}\n"
        )
        return f"and {is_wanted} (not ({is_foreign}))"

    def _open_pod(self, pod: dict[str, Any]) -> None:
        """Another workload follows the manager's pull secrets, and the settings that it has."""
        pod["imagePullSecrets"] = go.Value(".Values.imagePullSecrets")
        for container in (each for each in pod["containers"] if each.get("args")):
            names = [each.removeprefix("--").partition("=")[0] for each in container["args"]]
            pairs = zip(names, container["args"], strict=True)
            container["args"] = [each for name, each in pairs if name not in self._flags]
            if shared := " ".join(map(go.quoted, sorted(self._flags.keys() & names))):
                container["args"] += self._as_flags(f"(pick .Values.settings {shared})")

    def _as_flags(self, settings: str) -> list[Any]:
        return go.each_of(f'include "{self._name}.flags" {settings} | fromJsonArray')

    def _setting(self, flag: Flag) -> Any:
        given = self._given.get(flag.name)
        return None if given is None or NAMESPACE in str(given) else plain_value(flag, given)

    def _values_text(self) -> str:
        blocks = [_commented(help, {k: v}) for k, (help, v) in self._values.items()]
        blocks.append("\n# The manager's flags. One that is null keeps its default.\nsettings:")
        blocks.append("\n" if self._flags else " {}\n")
        for name, flag in self._flags.items():
            help = flag.help
            if name in self._fixed:
                help += " It shapes other objects: to change it, generate the chart anew."
            elif flag.default is PydanticUndefined:
                help += " It is required, here or in a variable."
            elif flag.default not in (None, "", [], {}) and name not in self._given:
                help += (
                    f" The default is {json.dumps(to_jsonable_python(flag.default, fallback=str))}."
                )
            block = _commented(help.strip(), {name: self._setting(flag)})
            blocks += (f"  {line}\n" for line in block.strip().splitlines())
        return "".join(blocks)

    def _schema(self) -> dict[str, Any]:
        """With it, Helm refuses a misspelt value."""
        settings: dict[str, Any] = {}
        for name, flag in self._flags.items():
            types = ["array", "object"] if flag.is_repeated else ["string", "number"]
            settings[name] = {"type": [*(["boolean"] if flag.is_switch else types), "null"]}
            if name in self._fixed:
                settings[name] = {"enum": [self._setting(flag)]}
        values: dict[str, Any] = {"global": {}, "settings": _closed(settings)}
        for name, (_, default) in self._values.items():
            values[name] = {"type": _JSON_TYPES[type(default)]}
            if isinstance(default, dict) and {type(each) for each in default.values()} == {bool}:
                values[name] = _closed({each: {"type": "boolean"} for each in default})
        return {"$comment": MARK} | _closed(values)


def _closed(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _commented(help: str, value: dict[str, Any]) -> str:
    return "\n" + "".join(f"# {line}\n" for line in help.splitlines()) + yaml_text.dump([value])
