import numpy as np
import pytest

from trimtab.edge.worker import WorkerError, miner


def boxes(*scores):
    return [[0, 0, 1, 1, score, 3] for score in scores]


@pytest.mark.parametrize(
    ("name", "parameters", "result", "is_hard"),
    [
        ("Threshold", {}, boxes(0.2, 0.7), True),
        ("Threshold", {}, np.array(boxes(0.4, 0.7)), False),
        ("Threshold", {"threshold": "0.6"}, boxes(0.4, 0.7), True),
        ("IBT", {}, boxes(0.5, 0.9), True),
        ("IBT", {}, boxes(0.5, 0.9, 0.9), False),
        ("IBT", {"threshold_img": "0.7"}, boxes(*[0.1] * 3, *[0.9] * 7), True),
        ("IBT", {}, boxes(0.1, 7), False),
        ("CrossEntropy", {}, [0.4, 0.3, 0.3], True),
        ("CrossEntropy", {}, [1.0, 0.0, 0.0], False),
        ("CrossEntropy", {}, np.array([[0.5, 0.5]]), True),
        ("CrossEntropy", {}, [0.3], False),
        ("CrossEntropy", {}, [2.0, -1.0], False),
        ("Random", {"random_ratio": "1"}, None, True),
        ("Random", {"random_ratio": "0"}, None, False),
        ("CloudOnly", {}, None, True),
        ("EdgeOnly", {}, None, False),
        *(
            (name, {}, e, False)
            for name in ("Threshold", "IBT", "CrossEntropy")
            for e in ([], None)
        ),
        *((name, {}, [[0, 0, 1, 0.1]], False) for name in ("Threshold", "IBT")),
    ],
)
def test_built_in_miners(name, parameters, result, is_hard):
    assert miner(name, **parameters)(result) is is_hard


def longer_than(length):
    return lambda text: len(text) > int(length)


def test_the_jobs_miner_may_be_the_users_own(setenv):
    setenv(HEM_NAME=f"{__name__}:longer_than", HEM_PARAMETERS='[{"key": "length", "value": "2"}]')
    assert [miner()(text) for text in ("ab", "abc")] == [False, True]
    setenv(HEM_NAME="CloudOnly", HEM_PARAMETERS="null")
    assert miner()("")


@pytest.mark.parametrize(
    ("name", "parameters", "problem"),
    [
        ("Treshold", {}, "there is no miner 'Treshold'; there are Threshold, IBT"),
        ("IBT", {"threshold": "1"}, "no parameter 'threshold'; it has threshold_img"),
        ("Random", {"random_ratio": "0,3"}, "random_ratio is '0,3', which is no number"),
        ("no_such_module:Miner", {}, "cannot load the miner no_such_module:Miner"),
    ],
)
def test_a_wrong_miner_is_named(name, parameters, problem):
    with pytest.raises(WorkerError, match=problem):
        miner(name, **parameters)
