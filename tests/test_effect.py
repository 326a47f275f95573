from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hvna.analysis.compare import Comparison
from hvna.analysis.effect import effects
from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import Results
from hvna.io import InputError
from hvna.report.effect import describe_effects

# Information gain, rho and accuracy. By rho, the centre control would be the best.
LEVELS = {None: (1.0, 0.3, 0.9), "human": (1.5, 0.5, 0.9), "centre": (0.1, 0.7, 0.5)}
USUAL = {"mode": "finetune", "weight": 25, "extend": False, "finetune_epochs": 5, "questions": 9}
USUAL["finetune_rate"] = 0.2


def results(target, seed, model=None, **supervision):
    rng = np.random.default_rng([seed, list(LEVELS).index(target), len(supervision)])
    values = rng.normal(LEVELS[target], 0.02, (60, 3))
    scores = pd.DataFrame(values, columns=["information_gain", "rho", "accuracy"])
    stored = {"gaze": {"simulated": True, "blur": 12}, "leak": {}, "remap": {}, "calibration": {}}
    stored["extract"] = {"source": "gradient", "layer": "last", "head": "mean"}
    stored["model"] = {"name": "san", "seed": seed, "features": {"grid": ""}} | (model or {})
    if target:
        stored["model"]["supervision"] = USUAL | {"target": target} | supervision
    name = "-".join(map(str, (target, seed, *supervision.values())))
    known = {"image_id": np.arange(60) // 2, "viewers": 0, "ceiling_information_gain": np.nan}
    return Results(name, scores.assign(**known), RunInfo.from_stored(stored))


RUNS = [results(target, seed) for target in reversed(LEVELS) for seed in (1, 2, 3)]
PAIR = [results(None, 1), results("human", 1)]


def test_the_table_and_the_sentence():
    table = effects(Comparison(RUNS)).astype({"condition": str, "against": str})
    means = table.set_index(["condition", "against", "metric"])["mean"]
    assert means["finetune, human", "none", "information_gain"] == pytest.approx(0.5, abs=0.01)
    assert means["finetune, human", "finetune, centre", "rho"] == pytest.approx(-0.2, abs=0.01)
    assert means["finetune, human", "finetune, centre", "accuracy"] == pytest.approx(40, abs=1)
    text = describe_effects(Comparison(RUNS), "text")
    assert "Model: SAN on grid features; method: gradient; blur: sigma 12 pixels" in text
    sentence = text.splitlines()[-1]
    assert sentence.startswith(
        "finetune with simulated gaze: against no supervision, it raised information gain (+0.50 ["
    )
    assert "and did not clearly change accuracy" in sentence
    assert "against the centre control, it raised information gain" in sentence
    assert sentence.endswith("though it is worse by rho.")
    assert "It has no control" in describe_effects(Comparison(RUNS[3:]), "text")


def test_a_weight_of_0_is_a_control():
    text = describe_effects(Comparison([*PAIR, results("human", 1, weight=0)]), "text")
    assert "against the weight 0 control, it did not clearly change information gain" in text
    assert text.count("with simulated gaze:") == 1


def test_a_control_may_have_lost_maps_that_are_empty():
    control = results("centre", 1, questions=7, left_out={"empty_maps": 2})
    assert "against the centre control" in describe_effects(Comparison([*PAIR, control]), "text")


def test_intervals_stay_within_what_a_score_can_be():
    runs = [results(target, seed) for target in (None, "human") for seed in (1, 2)]
    runs[0].scores["accuracy"] = 0.1
    row = effects(Comparison(runs)).query("metric == 'accuracy'").iloc[0]
    assert 0 < row["low"] < 2 < 98 < row["high"] < 100


def test_runs_from_before_information_gain_get_their_table_and_no_verdict():
    runs = [results(target, 1) for target in LEVELS]
    runs[0] = replace(runs[0], info=runs[0].info.updated(calibration=None))
    del runs[0].scores["information_gain"]
    text = describe_effects(Comparison(runs), "text")
    assert text.split()[:3] == ["condition", "minus", "rho"]
    assert "None-1 came from hvna 0.2.0, which did not measure information gain" in text
    assert "it has no information gain to judge it by" in text


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (RUNS[:-1], "the condition 'none' has no run with seed 3"),
        (RUNS[6:], "no run was supervised"),
        ([*RUNS[:-1], results(None, 3, {"name": "mcan"})], r"differ in model\.name"),
        ([*PAIR, results("centre", 1, {"glove": "a.txt"})], r"differ in model\.glove"),
        (
            [*PAIR, results("centre", 1, finetune_epochs=1)],
            r"no control.*finetune_epochs \(5 and 1",
        ),
        ([*PAIR, results("centre", 1, weight=5)], r"no control.*weight \(25.0 and 5.0"),
        ([*PAIR, results("centre", 1, mode="multitask")], r"no control.*mode"),
        ([*PAIR, results("centre", 1, questions=4)], r"no control.*questions"),
        ([*PAIR, results("human", 1, weight=0, finetune_epochs=1)], "no control"),
        ([*PAIR, results("centre", 1, {"prior": {"source": "files"}})], r"no control.*prior"),
        (
            [*RUNS[:-1], RUNS[-1], results("human", 4, finetune_epochs=1)],
            "are both 'finetune, human'",
        ),
    ],
)
def test_runs_that_do_not_pair_up_are_refused(runs, message):
    with pytest.raises(InputError, match=message):
        effects(Comparison(runs))
