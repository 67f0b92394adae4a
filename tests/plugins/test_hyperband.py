import random
from collections import Counter
from itertools import groupby

import optuna
import pytest

from tests.trials import LOSS, algorithm, experiment, parameter
from trimtab.controller import TerminalError
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.trials.experiment import check, new_trial
from trimtab.plugins.trials.halving import laggards
from trimtab.plugins.trials.observation import Observer
from trimtab.plugins.trials.record import Record
from trimtab.plugins.trials.search import Past, next_point

EPOCHS = parameter("epochs", "int", min="1", max="1")


def hyperband(*parameters, objective=LOSS, **settings):
    own = algorithm("hyperband", **{"resource_name": "epochs", "r_l": 9} | settings)
    return experiment(*parameters or [parameter()], EPOCHS, algorithm=own, objective=objective)


def search(spec, count, score=lambda point: point["x"], past=()):
    past = list(past)
    for _ in range(count):
        point = next_point(spec, past, "seed")
        past.append(Past(point, score(point)))
    return past


def rungs(past):
    groups = groupby(past, lambda each: each.point["epochs"])
    return [(len(list(group)), int(epochs)) for epochs, group in groups]


def test_the_brackets_follow_each_other_and_the_best_are_promoted():
    past = search(hyperband(objective=LOSS | {"type": "maximize"}).spec, 23)
    # The last four are the second bracket's winner, and all of the third bracket.
    assert rungs(past) == [(9, 1), (3, 3), (1, 9), (5, 3), (4, 9), (1, 1)]
    values = [float(each.point["x"]) for each in past]
    assert values[9:12] == sorted(values[:9], reverse=True)[:3]
    assert (values[12], values[18]) == (max(values[:9]), max(values[13:18]))


@pytest.mark.parametrize(
    ("r_l", "eta", "expected"),
    [(1, 3, [(4, 1)]), ("10.0", "2.5", [(4, 1)]), (2, 2, [(2, 1), (2, 2)]), (243, 3, [(4, 1)])],
)
def test_a_resource_is_a_whole_number(r_l, eta, expected):
    assert rungs(search(hyperband(r_l=r_l, eta=eta).spec, 4)) == expected


def test_a_rung_waits_for_its_last_trial_while_the_next_bracket_begins():
    spec = hyperband().spec
    *ended, last = search(spec, 9)
    *_, other = search(spec, 1, past=[*ended, Past(last.point, is_running=True)])
    assert other.point["epochs"] == "3"
    assert other.point["x"] not in [each.point["x"] for each in (*ended, last)]
    promoted = next_point(spec, [*ended, Past(last.point, "-1"), other], "seed")
    assert promoted == {"x": last.point["x"], "epochs": "3"}


@pytest.mark.parametrize("at_once", [2, 7])
def test_overlapping_brackets_run_nothing_twice(at_once):
    spec, chance, past = hyperband(n_startup_trials=99).spec, random.Random(1), []
    for _ in range(45):
        past.append(Past(next_point(spec, past, "seed"), is_running=True))
        if len(running := [i for i, each in enumerate(past) if each.is_running]) == at_once:
            point = past[index := chance.choice(running)].point
            past[index] = Past(point, point["x"])
    assert len({str(each.point) for each in past}) == 45
    best, second, third = sorted((each.point["x"] for each in past[:9]), key=float)[:3]
    runs = Counter(each.point["x"] for each in past)
    assert (runs[best], runs[second], runs[third]) == (3, 2, 2)


def test_a_trial_with_no_result_is_not_promoted():
    past = search(hyperband().spec, 17, lambda point: None)
    assert rungs(past) == [(9, 1), (5, 3), (3, 9)]
    assert len({each.point["x"] for each in past}) == 17


def test_a_small_space_still_reaches_the_whole_resource():
    past = search(hyperband(parameter("x", "int", min="1", max="2")).spec, 12)
    assert Counter(each.point["epochs"] for each in past) == {"1": 9, "3": 2, "9": 1}
    assert past[-1].point["x"] == "1"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (experiment(algorithm=algorithm("hyperband")), "needs resource_name and r_l"),
        (hyperband(resource_name="steps"), "resource_name must name a parameter"),
        (hyperband(eta=1), "eta must be"),
        (hyperband(r_l=0), "r_l must be"),
        (hyperband(s_max=2), "lacks 's_max'"),
        (
            experiment(earlyStopping=algorithm("successivehalving", reduction_factor=1)),
            "reduction_factor must be",
        ),
    ],
)
def test_wrong_settings_are_named(given, words):
    with pytest.raises(TerminalError, match=words):
        check(given, given.spec.trial_template.trial_spec, ProviderRegistry.installed())


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_successive_halving_prunes_where_optunas_pruner_does(direction):
    settings = {"min_resource": 2, "reduction_factor": 3}
    given = experiment(
        earlyStopping=algorithm("successivehalving", **settings),
        objective=LOSS | {"type": direction},
    )
    pruner = optuna.pruners.SuccessiveHalvingPruner(**settings)
    study, chance = optuna.create_study(pruner=pruner, direction=direction), random.Random(1)
    trials, lengths = [], set()
    for index in range(30):
        trials.append(new_trial(given, given.spec.trial_template.trial_spec, index, {"x": "0"}, []))
        observer, theirs = Observer(trials[-1]), study.ask()
        for step in range(1, 21):
            observer.add("loss", str(value := chance.randrange(20)), step)
            theirs.report(value, step)
            records = list(map(Record.of, trials))
            is_pruned = any(each is records[-1] for each, _ in laggards(given.spec, records))
            assert is_pruned == theirs.should_prune()
            if is_pruned:
                break
        lengths.add(step)
    assert lengths >= {2, 6, 20}


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.filterwarnings("ignore")
def test_on_digits_hyperband_needs_half_the_epochs_of_random_search():
    """Run with `-s` for the figures. A promoted Trial trains anew, and all its epochs count."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier
    from threadpoolctl import threadpool_limits

    images, labels = load_digits(return_X_y=True)
    x, held_x, y, held_y = train_test_split(images / 16, labels, test_size=1 / 3, random_state=0)
    space = [
        parameter("rate", min="1e-4", max="1", distribution="logUniform"),
        parameter("momentum", min="0", max="0.99"),
        parameter("decay", min="1e-6", max="10", distribution="logUniform"),
        parameter("units", "int", min="8", max="128", distribution="logUniform"),
    ]
    most, budget = 27, 30 * 27

    def accuracy(point, epochs):
        model = MLPClassifier(
            [int(point["units"])],
            solver="sgd",
            learning_rate_init=float(point["rate"]),
            momentum=float(point["momentum"]),
            alpha=float(point["decay"]),
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=0,
        )
        return model.fit(x, y).score(held_x, held_y)

    def scores(spec, seed, budget):
        """After each Trial that fits the budget: the epochs spent so far, and its accuracy."""
        past, spent = [], 0
        while True:
            point = next_point(spec, past, str(seed))
            epochs = int(point.get("epochs", most))
            if (spent := spent + epochs) > budget:
                return
            past.append(Past(point, repr(score := accuracy(point, epochs))))
            yield spent, score

    objective = {"type": "maximize", "objectiveMetricName": "accuracy"}
    plain = experiment(*space, objective=objective).spec
    banded = hyperband(*space, objective=objective, r_l=most).spec
    needed = []
    for seed in range(5):
        with threadpool_limits(1):
            found_at, best = max(scores(plain, seed, budget), key=lambda each: each[1])
            own = scores(banded, seed, budget // 2)
            needed.append(next((spent for spent, score in own if score >= best), None))
        print(f"seed {seed}: {best:.4f} after {found_at} epochs; Hyperband after {needed[-1]}")
    assert all(needed)
