"""Evaluates the CEL rules of a CRD, as far as plain CEL goes."""

import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.refusals import Problem, bad_value

_ESCAPES = {"__": "__underscores__", "-": "__dash__", ".": "__dot__", "/": "__slash__"}
_RESERVED = (
    *("true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function"),
    *("if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while"),
)


def broken_rules(path: str, value: Any, old: Any, rules: list[Json]) -> Iterator[Problem]:
    for rule in rules:
        text = rule["rule"]
        compares = re.search(r"\boldSelf\b", text)
        if (compares and old is None) or (not compares and value == old):
            continue
        field = path + rule.get("fieldPath", "") or "<nil>"
        try:
            variables = {"self": value} | ({"oldSelf": old} if compares else {})
            holds = evaluate(text, variables)
        except KeyError as error:
            yield bad_value(field, value, f"no such key: {error.args[0]} evaluating rule: {text}")
        except ImportError:
            _pass_over("CEL rules", "pip install 'trimtab[testing]'")
        except (RuntimeError, TypeError, ValueError) as error:
            # Most likely one of the functions that Kubernetes adds to CEL.
            _pass_over(f"the rule {text!r}", str(error))
        else:
            if not holds:
                yield bad_value(field, value, rule.get("message") or f"failed rule: {text}")


def evaluate(text: str, variables: Json) -> Any:
    return _program(text).execute(_escaped(variables, text) if "__" in text else variables)


def _escaped(value: Any, rule: str) -> Any:
    """Add each name in the form in which `rule` has it, if CEL needs that name escaped."""
    if isinstance(value, list):
        return [_escaped(each, rule) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _escaped(each, rule) for name, each in value.items()}
    for name in value:
        word = (
            f"__{name}__"
            if name in _RESERVED
            else re.sub("__|[-./]", lambda m: _ESCAPES[m[0]], name)
        )
        if word != name and word in rule:
            fields[word] = fields[name]
    return fields


@cache
def _program(text: str) -> Any:
    import cel

    return cel.compile(text)


def _pass_over(what: str, why: str) -> None:
    warnings.warn(f"FakeCluster does not check {what}: {why}", stacklevel=1)
