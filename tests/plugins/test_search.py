import statistics
import subprocess
import sys
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna import Study, create_study
from optuna.trial import create_trial

from tests.trials import algorithm, experiment, parameter
from trimtab.plugins.trials.algorithms import SEARCHES
from trimtab.plugins.trials.cma import CmaSampler
from trimtab.plugins.trials.search import Past, next_point
from trimtab.plugins.trials.space import Axis

SMALL = [
    parameter("a", min="0.1", max="0.35", step="0.1"),
    parameter("b", "categorical", list=["p", "q", "p"]),
    parameter("c", "int", min="4", max="4"),
]


def axis(*arguments, **space):
    return Axis(experiment(parameter("x", *arguments, **space)).spec.parameters[0])


def search(spec, count, score):
    past = []
    for _ in range(count):
        point = next_point(spec, past, "seed")
        past.append(Past(point, score(point), is_running=score(point) is None))
    return past


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["uniform", "logUniform", "normal", "logNormal"]),
    st.sampled_from([("int", None), ("int", "3"), ("double", None), ("double", "0.7")]),
    st.floats(0, 1),
)
def test_a_value_is_in_bounds_and_leads_back_to_itself(distribution, kind, share):
    own = axis(kind[0], min="2", max="40", step=kind[1], distribution=distribution)
    text = own.text(round(share * (own.size - 1)) if own.is_counted else share)
    assert 2 <= (int if kind[0] == "int" else float)(text) <= 40
    assert float(own.text(own.position(text))) == pytest.approx(float(text))
    if kind[1]:
        steps = (float(text) - 2) / float(kind[1])
        assert steps == pytest.approx(round(steps))


@pytest.mark.parametrize(
    ("distribution", "middle", "a_sixth"),
    [
        ("uniform", 5000.5, 1587),
        ("logUniform", 100, 4.31),
        ("normal", 5000.5, 3340),
        ("logNormal", 100, 21.7),
    ],
)
def test_distributions_have_their_quantiles(distribution, middle, a_sixth):
    own = axis(min="1", max="10000", distribution=distribution)
    assert [float(own.text(each)) for each in (0.5, 0.1587)] == pytest.approx(
        [middle, a_sixth], rel=0.01
    )


@pytest.mark.parametrize("name", [each for each in SEARCHES if each != "hyperband"])
@pytest.mark.parametrize(
    "score", [lambda point: point["a"], lambda point: None], ids=["ended", "running"]
)
def test_no_point_is_repeated_while_another_is_left(name, score):
    """Pitfall 2."""
    spec = experiment(*SMALL, algorithm=algorithm(name)).spec
    points = [tuple(each.point.values()) for each in search(spec, 7, score)]
    assert sorted(points[:6]) == list(product(["0.1", "0.2", "0.3"], "pq", "4"))
    assert points[6] in points[:6]


@pytest.mark.parametrize(
    ("name", "own", "count"),
    [
        ("tpe", {"n_startup_trials": 5}, 30),
        ("multivariate-tpe", {"n_startup_trials": 5}, 30),
        ("cmaes", {}, 60),
        ("cmaes", {"restart_strategy": "ipop"}, 60),
        ("bayesianoptimization", {"n_initial_points": 5}, 14),
        ("bayesianoptimization", {"n_initial_points": 5, "acq_func": "gp_hedge"}, 14),
    ],
)
def test_a_search_that_is_rebuilt_each_time_still_closes_in(name, own, count):
    def distance(point):
        return (float(point["x"]) - 0.8) ** 2 + (float(point["y"]) - 0.2) ** 2

    objective = {"type": "maximize", "objectiveMetricName": "nearness"}
    spec = experiment(
        parameter("x"), parameter("y"), algorithm=algorithm(name, **own), objective=objective
    ).spec
    past = search(spec, count, lambda point: repr(-distance(point)))
    # For points at random, the median is 0.3.
    assert statistics.median(distance(each.point) for each in past[-count // 3 :]) < 0.06
    assert next_point(spec, past[:-1], "seed") == past[-1].point


@pytest.mark.parametrize("strategy", ["ipop", "bipop"])
def test_cmaes_starts_again_once_it_has_converged(strategy):
    own = algorithm("cmaes", restart_strategy=strategy)
    spec = experiment(parameter("x"), parameter("y"), algorithm=own).spec
    # These results are all alike and all in one spot, as at the end of a run.
    spots = (repr(0.5 + each * 1e-9) for each in range(140))
    past = [Past({"x": each, "y": each}, "1") for each in spots]

    def farthest(known):
        points = [next_point(spec, known, seed) for seed in "abc"]
        return max(abs(float(value) - 0.5) for each in points for value in each.values())

    assert farthest(past[:120]) < 0.02
    assert farthest(past) > 0.1


def test_bipop_takes_small_populations_between_the_large_ones():
    def populations(strategy):
        sampler, chance = CmaSampler(strategy, 1, 1, 1), np.random.default_rng(1)
        flat = [(chance.random(2), 1.0) for _ in range(700)]
        runs = (sampler._current_run(2, iter(flat[:count])) for count in (0, 200, 400, 700))
        return [each.population_size for each in runs]

    assert populations("ipop") == [6, 12, 24, 48]
    assert populations("bipop") == [6, 12, 6, 24]


def test_cmaes_with_restarts_takes_every_type_of_parameter():
    spec = experiment(*SMALL, algorithm=algorithm("cmaes", restart_strategy="ipop")).spec
    assert len({str(each.point) for each in search(spec, 6, lambda point: point["a"])}) == 6


def test_sobol_goes_on_with_one_sequence():
    past = search(experiment(algorithm=algorithm("sobol")).spec, 16, lambda point: "1")
    assert sorted(int(float(each.point["x"]) * 8) for each in past[8:]) == list(range(8))


def test_a_random_state_takes_the_place_of_the_experiments_own():
    fixed, free = (
        experiment(algorithm=algorithm("random", **own)).spec for own in ({"random_state": 1}, {})
    )
    assert next_point(fixed, [], "a") == next_point(fixed, [], "b")
    assert next_point(free, [], "a") != next_point(free, [], "b")


def test_the_common_algorithms_do_not_load_scipy():
    """The manager would keep its memory for good."""
    program = """
import sys
from tests.trials import algorithm, experiment
from trimtab.plugins.trials.search import Past, next_point
for name in ("random", "tpe", "multivariate-tpe"):
    spec, past = experiment(algorithm=algorithm(name)).spec, []
    for _ in range(12):
        past.append(Past(point := next_point(spec, past, "seed"), point["x"]))
print("scipy" in sys.modules)
"""
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root) == b"False\n"


@pytest.mark.parametrize("name", [each for each in SEARCHES if each != "hyperband"])
def test_a_point_takes_one_draw_however_many_trials_there_are(name):
    spec = experiment(parameter("x"), parameter("y"), algorithm=algorithm(name)).spec
    spots = np.random.default_rng(1).random((400, 2)).tolist()
    past = [Past({"x": repr(x), "y": repr(y)}, repr(x + y)) for x, y in spots]
    with mock.patch.object(Study, "ask", autospec=True, side_effect=Study.ask) as ask:
        point = next_point(spec, past, "seed")
    assert ask.call_count == 1
    assert next_point(spec, past, "seed") == point


@pytest.mark.parametrize("name", ["tpe", "multivariate-tpe"])
def test_tpe_learns_as_from_trials_that_optuna_itself_has_stored(name):
    spec = experiment(parameter("x"), parameter("y"), algorithm=algorithm(name)).spec
    past = search(spec, 20, lambda point: point["x"] if float(point["y"]) < 0.8 else None)

    def usual_study(sampler, space, known):
        study = create_study(sampler=sampler)
        for params, state, value in known:
            study.add_trial(
                create_trial(state=state, value=value, params=params, distributions=space)
            )
        return study

    ours = next_point(spec, past, "seed")
    with mock.patch("trimtab.plugins.trials.search.study_of", usual_study):
        assert next_point(spec, past, "seed") == ours
