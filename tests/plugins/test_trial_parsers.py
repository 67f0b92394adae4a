import json
import math
import operator

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.apis.katib.v1beta1 import TrialParameter
from trimtab.plugins.metrics import lines
from trimtab.plugins.metrics.lines import JsonLines, TextLines
from trimtab.plugins.trials import template
from trimtab.plugins.trials.gjson import Expression

seeded = settings(max_examples=80, derandomize=True, deadline=None)
TRUE = {"type": "Complete", "status": "True", "reason": "Done"}
JOB = {
    "metadata": {"labels": {"a.b/c": "d"}},
    "status": {
        "phase": "Succeeded",
        "ready": True,
        "conditions": [{"type": "Failed", "status": "False", "at": {"n": 2}}, TRUE],
    },
}
TESTS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
TESTS |= {">": operator.gt, ">=": operator.ge}


@pytest.mark.parametrize(
    ("text", "match"),
    [
        ('status.conditions.#(type=="Complete")#|#(status=="True")#', TRUE),
        ('status.conditions.#(type=="Failed")#|#(status=="True")#', None),
        ('status.conditions.#(type=="Complete")#.#(status=="True")#', None),
        ('status.[@this].#(phase=="Succeeded")#', JOB["status"]),
        ("status.[@this].#(ready==true)", JOB["status"]),
        ('status.conditions.#(type % "C*p?ete")', TRUE),
        ('status.conditions.#(type!%"F*")#', TRUE),
        ("status.conditions.#(at.n>1.5)#.at", {"n": 2}),
        ("status.conditions.1|@this", TRUE),
        (r'metadata.labels.[@this].#(a\.b/c=="d")', JOB["metadata"]["labels"]),
        ("status.ready", None),
        ("status.phase", None),
        ("status.nothing.more", None),
    ],
)
def test_a_condition_holds_only_for_an_object_or_a_list_with_items(text, match):
    assert Expression(text).match(JOB) == match


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("status.conditions.#", "a count or projection"),
        ("status.conditions.@reverse", "this modifier"),
        ("status.{a,b}", "a multipath"),
        ("status.cond*", "a wildcard in a key"),
        ("a.#(b.#(c==1))", "this query"),
        ("a.#(b==~true)", "this query"),
        ("..#", "an empty step"),
        ("a.", "an empty step"),
        ("!true", "a literal"),
    ],
)
def test_other_gjson_is_refused_by_name(text, name):
    with pytest.raises(ValueError, match=name):
        Expression(text)


@seeded
@given(
    st.data(),
    st.sampled_from([st.text(max_size=3), st.integers(-3, 3)]),
    st.sampled_from(list(TESTS)),
)
def test_a_query_keeps_the_items_that_python_would(data, values, test):
    items = data.draw(st.lists(st.fixed_dictionaries({}, optional={"k": values}), max_size=4))
    wanted = data.draw(values)
    kept = [each for each in items if "k" in each and TESTS[test](each["k"], wanted)]
    query = f"a.#(k{test}{json.dumps(wanted)})"
    assert Expression(f"{query}#").result({"a": items}) == kept
    assert Expression(f"{query}#.k").result({"a": items}) == [each["k"] for each in kept]
    assert Expression(f"{query}#|0").result({"a": items}) == Expression(query).result({"a": items})


@seeded
@given(st.lists(st.sampled_from([*'.|#()"\\=<%* 0', "status", "@this", "[@this]", '#(a=="', '")'])))
def test_any_text_is_refused_or_evaluates(parts):
    try:
        expression = Expression("".join(parts))
    except ValueError as error:
        assert "GJSON lacks" in str(error) or "at most" in str(error)
    else:
        assert isinstance(expression.match(JOB), dict | None)


def read(reader, line):
    return [report[:2] for report in reader.read(line)]


NAMES = ["loss", "val/acc", "Train-acc"]
FINITE = st.floats(allow_nan=False, allow_infinity=False).map(repr) | st.integers(-9, 9).map(str)


@seeded
@given(
    st.lists(st.tuples(st.sampled_from([*NAMES, "val_loss", "other"]), FINITE), max_size=4),
    st.sampled_from(["=", " = "]),
    st.sampled_from([" ", ", ", "; ü ", "\t"]),
)
def test_every_declared_metric_on_a_line_is_read_as_it_was_written(pairs, sign, gap):
    wanted = [each for each in pairs if each[0] in NAMES]
    assert read(TextLines(NAMES), gap.join(sign.join(each) for each in pairs)) == wanted
    for quote in ('"', ""):
        line = ", ".join(f'"{name}": {quote}{value}{quote}' for name, value in pairs)
        assert dict(read(JsonLines(NAMES), f"{{{line}}}")) == dict(wanted)


@seeded
@given(
    st.lists(st.sampled_from([*'=+-.e9{}[]":, \0é', "loss", "nan", "inf", "1e999"])).map("".join)
)
def test_no_line_gives_anything_but_a_finite_number(line):
    """Pitfall 1."""
    for reader in (TextLines(NAMES), TextLines(NAMES, [r"(loss)=(.*)"]), JsonLines(NAMES)):
        for text in (line, f"loss={line}", f'{{"loss": "{line}"}}', f'{{"loss": {line}}}'):
            assert all(math.isfinite(float(value)) for _, value in read(reader, text))


@pytest.mark.parametrize("line", ["loss=nan", "loss=", "loss=-inf", "loss=1e999", "loss=-"])
def test_what_is_no_number_is_passed_over(line):
    assert read(TextLines(NAMES), line) == []


def test_a_line_may_say_its_time():
    [text] = TextLines(NAMES).read("1970-01-01T01:00:02.5+01:00 model.loss=1")
    [number] = JsonLines(NAMES).read('{"timestamp": 2.5, "loss": 1}')
    [word] = JsonLines(NAMES).read('{"timestamp": "1970-01-01T00:00:02.5Z", "loss": "1"}')
    assert text[:3] == number[:3] == word[:3] == ("loss", "1", 2.5)


def test_no_filter_can_take_for_ever(monkeypatch):
    assert read(TextLines(NAMES, [r"((a+)+)$"]), "loss " + "a" * 100_000 + "!") == []
    for wrong, why in (
        (r"(a)(\1)", "no RE2"),
        ("(a)", "two groups"),
        ("(a{999}b{999})(c{999})", "large"),
    ):
        with pytest.raises(ValueError, match=why):
            TextLines(NAMES, [wrong])
    monkeypatch.setattr(lines, "_SECONDS_FOR_A_LINE", -1)
    with pytest.raises(lines.TooSlow):
        read(TextLines(NAMES), "loss=1")


X, Y = "${trialParameters.x}", "${trialParameters.y}"
DECLARED = [TrialParameter(name=each, reference=each) for each in "xy"]
YAML = f"""\
kind: Job
plain: {X}
flow: [{X}, {{inner: a{Y}b}}]
quoted: "{X} {Y}"
block: |
  {Y}
"""
VALUES = st.lists(st.sampled_from([*"\n\"'\\:,#&*{}[] 1", X, Y, "\nkind: Pod", r"\1"])).map("".join)


@seeded
@given(VALUES, VALUES)
def test_a_value_is_only_ever_text(x, y):
    wanted = {"kind": "Job", "plain": x, "flow": [x, {"inner": f"a{y}b"}]}
    wanted |= {"quoted": f"{x} {y}", "block": f"{y}\n"}
    body = template.parse(YAML)
    for each in (body, template.parse(json.dumps(body)), template.parse(yaml.safe_dump(body))):
        values = template.values_of(each, DECLARED, {"x": x, "y": y}, "", "")
        assert template.filled(each, values) == wanted


def test_a_reference_may_be_to_the_trial_or_its_template():
    references = ["Name", "Namespace", "Kind", "APIVersion", "Labels[a/b]", "Annotations[c]"]
    declared = [
        TrialParameter(name=f"p{i}", reference=f"${{trialSpec.{e}}}")
        for i, e in enumerate(references)
    ]
    body = {
        "apiVersion": "v",
        "kind": "K",
        "metadata": {"labels": {"a/b": "l"}, "annotations": {"c": "a"}},
    }
    body["spec"] = [f"${{trialParameters.{each.name}}}" for each in declared]
    assert list(template.problems(body, declared, [])) == []
    values = template.values_of(body, declared, {}, "n", "ns")
    assert template.filled(body, values)["spec"] == ["n", "ns", "K", "v", "l", "a"]
