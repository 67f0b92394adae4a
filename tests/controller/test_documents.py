import io
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.apis import yaml_text
from trimtab.controller.documents import ManifestError, parse_documents, read_documents

SCALARS = """02:00 1:30:00 2026-01-02 2026-01-02T03:04:05Z y Y n yes No ON off oN true TRUE tRue ~
null Null 0 -0 +7 017 08 0o17 0x1F 0b101 -0b11 1_000 _1 1e3 1e-3 1E+2 1.0 2.50 .5 5. 1.2.3 1e999
500m = << 0x 1,000 ٣ '1' "on" 9223372036854775807""".split()  # noqa: SIM905


def thing(name="a", rest=""):
    return f"apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: {name}\n{rest}"


def as_json(name="a", **options):
    body = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": name}}
    return json.dumps(body | {"spec": {"text": "é/😀"}}, **options)


def listed(kind, items):
    return f'{{"apiVersion": "example.com/v1", "kind": "{kind}", "items": [{items}]}}'


SCRIPT = "spec:\n  script: |\n    echo é\n    ---\n    done\n"
SAVED = {
    "scalars": thing(rest="spec:\n" + "".join(f"  - {each}\n" for each in SCALARS)),
    "keys": thing(rest="spec: {1: a, on: b, 0x10: c, 1.5: d, '<<': e}"),
    "tags": thing(rest="spec: [!!str 1, !!int '2', !!binary aGk=, !own x]"),
    "merge": thing(rest="a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {q: 0, <<: [*a, *b], r: 3}"),
    "repeated key": thing(rest="spec: 1\nspec: 2\n"),
    "tabs": thing(rest="spec:\tvalue\t# comment\n"),
    "several": f"---\n# only a comment\n---\n{thing()}--- # next\n{thing('b')}...\n---\n---\n",
    "crlf": f"{thing(rest=SCRIPT)}---\n{thing('b')}".replace("\n", "\r\n"),
    "bom": "\ufeff" + thing(rest=SCRIPT),
    "joined boms": f"\ufeff{thing()}---\n\ufeff{thing('b')}",
    "utf-16-le": ("\ufeff" + thing(rest=SCRIPT)).encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + as_json()).encode("utf-16-be"),
    "latin-1 comment": ("# Müller\n" + thing()).encode("latin-1"),
    "json": as_json(indent="\t"),
    "json numbers": as_json()[:-1] + ', "numbers": [2.0, 1e3, 0.5, 1e30]}',
    "json with NaN": as_json(ensure_ascii=False)[:-1] + ', "numbers": [NaN, -Infinity]}',
    "json stream": as_json() + "\n" + as_json("b") + as_json("c"),
    "json then yaml": as_json(ensure_ascii=False) + "\n---\n" + thing("b"),
    "flow yaml": "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}",
    "list": listed("List", f"{as_json()}, {as_json('b')}"),
    "typed list": listed("ThingList", '{"metadata": {"name": "a"}}'),
}


def read_by_kubectl(control_plane, path):
    template = "-o=jsonpath={@}{'\\n'}"
    output = control_plane.kubectl("label", "--local", "-f", path, "absent-", template)
    bodies = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for body in bodies:
        body["metadata"].pop("labels", None)
    return bodies


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_as_kubectl_reads_it(form, control_plane, tmp_path):
    content = SAVED[form]
    path = tmp_path / "manifest.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    ours = [document.body for document in read_documents([path])]
    assert ours
    # As text, since Python finds 1, 1.0 and True equal.
    theirs = read_by_kubectl(control_plane, path)
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)


def test_text_that_looks_like_something_else_is_written_as_text(control_plane, tmp_path):
    body = yaml.safe_load(thing()) | {"spec": [*SCALARS, ".inf", "a\nb\n"]}
    path = tmp_path / "manifest.yaml"
    path.write_text(yaml_text.dump([body]), encoding="utf-8")
    assert read_by_kubectl(control_plane, path) == [body]
    assert yaml.safe_load(path.read_bytes()) == body


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), st.text() | st.from_regex(r"[-+0-9._exob:]+", fullmatch=True)))
def test_what_is_written_reads_back(mapping):
    assert [value for _, value in yaml_text.load(yaml_text.dump([mapping]))] == [mapping]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (thing(rest="spec: [1, 2\nmore: 3"), "line 6: invalid YAML"),
        (thing(rest="spec:\n\tsize: 1"), "line 6: invalid YAML: .*indent with spaces"),
        (f"```yaml\n{thing()}```", "line 1: .*Markdown fence"),
        (thing().replace("kind: ", "kind:\xa0"), "no-break space"),
        (thing(rest="spec: \x07"), "line 5: invalid YAML"),
        (thing(rest="spec: *gone"), r"line 5: .*\*gone names no anchor"),
        (thing(rest="spec: &loop [*loop]"), r"\*loop names no anchor"),
        (thing(rest="spec: .inf"), "line 5: .*no finite number"),
        (thing(rest="spec: {<<: 1}"), "<< takes a mapping"),
        (thing("{{ .Values.name }}"), "line 4: .*template"),
        (LAUGHS, "expands to too much"),
        ('{"a": ' * 5000, "nested too deeply"),
        ('{"kind": "Thing"\n"spec": 1}', "line 2: invalid JSON"),
        ("- a\n- b", "line 1: expected an object with a kind, found a list"),
        ("hello", "line 1: expected an object"),
        (thing() + "---\nkind: Thing\nmetadata: {name: b}", "line 6: Thing b: apiVersion: is miss"),
        ("apiVersion: v1\nkind: List\nitems: 3", "items: must be a list"),
        (thing(rest="spec: é").encode("latin-1"), "Thing a: has text that is not UTF-8"),
        (thing().encode("utf-16-le"), "byte order mark"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_its_cause(content, message):
    with pytest.raises(ManifestError, match=f"^job.yaml: .*{message}"):
        parse_documents(content if isinstance(content, bytes) else content.encode(), "job.yaml")


def test_directories_and_standard_input_are_read(tmp_path, monkeypatch):
    (tmp_path / "b.json").write_text(as_json("b"))
    (tmp_path / "a.yml").write_text(thing("a"))
    (tmp_path / "notes.txt").write_text("no manifest")
    (tmp_path / "kustomization.yaml").write_text("resources: [a.yml]")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(thing("c").encode())))
    documents = read_documents([tmp_path, "-"])
    assert [document.body["metadata"]["name"] for document in documents] == ["a", "b", "c"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ManifestError, match=r"gone\.yaml: cannot read it: No such file"):
        read_documents([tmp_path / "gone.yaml"])
