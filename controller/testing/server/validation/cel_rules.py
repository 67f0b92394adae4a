"""Evaluates the CEL rules of a CRD, as far as plain CEL goes."""

import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.refusals import Problem, bad_value


def broken_rules(path: str, value: Any, old: Any, rules: list[Json]) -> Iterator[Problem]:
    for rule in rules:
        text = rule["rule"]
        compares = re.search(r"\boldSelf\b", text)
        if (compares and old is None) or (not compares and value == old):
            continue
        field = path + rule.get("fieldPath", "") or "<nil>"
        try:
            holds = _program(text).execute({"self": value} | ({"oldSelf": old} if compares else {}))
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


@cache
def _program(text: str) -> Any:
    import cel

    return cel.compile(text)


def _pass_over(what: str, why: str) -> None:
    warnings.warn(f"FakeCluster does not check {what}: {why}", stacklevel=1)
