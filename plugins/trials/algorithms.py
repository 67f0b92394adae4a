"""The algorithms that an Experiment may name, and their settings. Does not import Optuna."""

import re
from collections.abc import Iterator, Mapping

from trimtab.apis.katib.v1beta1 import Algorithm
from trimtab.plugins.trials.observation import MEDIAN_STOP

_COUNT = (r"[0-9]{1,9}", "a whole number")
_POSITIVE = (r"[1-9][0-9]{0,8}", "a whole number from 1")
_FACTOR, _FRACTION = "([2-9]|[1-9][0-9]{1,2})", r"(\.[0-9]{1,9})?"
_Settings = Mapping[str, tuple[str, str]]

_SEED: _Settings = {"random_state": _COUNT}
_TPE: _Settings = {
    **_SEED,
    "n_startup_trials": _COUNT,
    # Katib's hyperopt service spells the setting `n_EI_candidates`.
    **dict.fromkeys(["n_ei_candidates", "n_EI_candidates"], ("[1-9][0-9]{0,3}", "1 to 9999")),
}
SEARCHES: Mapping[str, _Settings] = {
    "random": _SEED,
    "grid": _SEED,
    "tpe": _TPE,
    "multivariate-tpe": _TPE,
    "cmaes": {**_SEED, "restart_strategy": ("(?i)none|ipop|bipop", "none, ipop or bipop")},
    "sobol": _SEED,
    "bayesianoptimization": {
        **_SEED,
        "n_initial_points": _COUNT,
        "base_estimator": ("GP", "GP"),
        "acq_func": ("EI|PI|LCB|gp_hedge", "EI, PI, LCB or gp_hedge"),
        "acq_optimizer": ("auto|sampling", "auto or sampling"),
    },
    "hyperband": {
        **_TPE,
        "resource_name": (".+", "a parameter's name"),
        "r_l": (_POSITIVE[0] + _FRACTION, "a number from 1"),
        "eta": (_FACTOR + _FRACTION, "a number from 2 to 999"),
    },
}
STOPS: Mapping[str, _Settings] = {
    "medianstop": dict.fromkeys(MEDIAN_STOP, _POSITIVE),
    "successivehalving": {"min_resource": _POSITIVE, "reduction_factor": (_FACTOR, "2 to 999")},
}


def problems(algorithm: Algorithm, known: Mapping[str, _Settings], path: str) -> Iterator[str]:
    name = algorithm.algorithm_name
    if name not in known:
        yield f"{path}.algorithmName: trimtab lacks {name!r}; it has {', '.join(known)}"
        return
    for index, setting in enumerate(algorithm.algorithm_settings):
        place = f"{path}.algorithmSettings[{index}]"
        if setting.name not in known[name]:
            others = ", ".join(known[name])
            yield f"{place}: trimtab's {name} lacks {setting.name!r}; it has {others}"
        elif not re.fullmatch(known[name][setting.name][0], setting.value):
            yield f"{place}: {setting.name} must be {known[name][setting.name][1]}"
