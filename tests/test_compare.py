import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp, ttest_rel

from hvna import metrics
from hvna.analysis.compare import Comparison, compare, compare_by_type
from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import Results, load_results
from hvna.analysis.statistics import holm
from hvna.io import InputError
from hvna.metrics import INFORMATION_GAIN
from tests.helpers import hvna

HUMAN, NOISE = np.random.default_rng(0).random((2, 30, 14, 14))
ODD = "=a_b|$1&<i>"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scored(name, machine, *options, human=HUMAN):
    for side, maps in (("machine", machine), ("human", human)):
        Path(name, side).mkdir(parents=True)
        for row, values in enumerate(maps):
            np.save(f"{name}/{side}/{row}.npy", values)
    hvna(
        "score", "--machine", f"{name}/machine", "--human", f"{name}/human", "--out", name, *options
    )
    return name


def test_runs_are_compared_on_the_questions_that_they_share():
    better = (HUMAN + NOISE)[:20]
    better[0] = 0
    runs = scored("noise", NOISE), scored("better", better), scored("again", NOISE)
    table = pd.read_csv(
        io.StringIO(hvna("compare", *runs, "--format", "csv").output), index_col=[0, 1]
    )
    before, after = (metrics.rho(maps[1:20], HUMAN[1:20]).mean() for maps in (NOISE, better))
    row = table.loc["rho", "better"]
    assert set(table["questions"]) == {19}
    assert [row["mean"], row["difference"]] == pytest.approx([after, after - before], abs=1e-4)
    assert row["difference_low"] < row["difference"] < row["difference_high"]
    assert row["p_holm"] < 0.001
    assert table["p"]["rho", "again"] == 1
    assert list(table.index.unique("metric")) == ["information_gain", "cc", "auc", "rho", "jsd"]
    assert table["p"].count() == 2 * 4  # the gains were fitted on different questions
    assert "Score them on the same ones" in hvna("compare", *runs).output
    np.testing.assert_allclose(table["p_holm"], holm(table["p"].to_numpy()), rtol=1e-4)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("text", ODD),
        ("csv", f"'{ODD}"),
        ("markdown", r"=a\_b\|\$1\&\<i\>"),
        ("latex", r"=a\_b\textbar{}\$1\&\textless{}i\textgreater{}"),
    ],
)
def test_a_runs_name_stays_text(form, name):
    output = hvna("compare", scored("a", NOISE), scored(ODD, HUMAN), "--format", form).output
    assert output.count(name) >= 3
    assert "(centre baseline)" in output


def test_other_settings_or_other_gaze_are_refused():
    first = scored("a", NOISE)
    assert (
        "resize.size differs: 14 in a, 7 in b"
        in hvna("compare", first, scored("b", NOISE, "--size", 7)).output
    )
    assert "different gaze" in hvna("compare", first, scored("c", NOISE, human=HUMAN**2)).output
    assert "two or more" in hvna("compare", first, first).output


def test_other_reading_is_refused():
    runs = [load_results(scored(name, NOISE)) for name in "ab"]
    for run, score in zip(runs, (0.1, 0.2), strict=True):
        run.scores["word_length_jsd"] = score
    with pytest.raises(InputError, match="different reading"):
        Comparison(runs)


def test_what_cannot_be_said_is_explained():
    output = hvna("compare", scored("a", NOISE[:4]), scored("flat", np.ones((4, 14, 14)))).output
    assert "p =" not in output
    assert "No rho for flat: the maps are empty or constant." in output
    assert "each question counts as an image of its own" in output


def test_accuracy_by_type_finds_the_one_type_that_changed_among_65():
    rng, count = np.random.default_rng(0), 65 * 60
    types = pd.DataFrame(
        {
            "image_id": np.arange(count) // 3,
            "per_question_type": [f"t{row % 65}" for row in range(count)],
            "per_answer_type": "other",
        }
    )
    before, after = rng.random((2, count)) < 0.3
    after[::65] = True
    runs = [
        Results(name, types[:9], RunInfo(gaze={}), types.assign(accuracy=right))
        for name, right in (("a", before), ("b", after))
    ]
    table = compare_by_type(Comparison(runs)).query("by == 'question_type' and run == 'b'")
    table = table.set_index("type")
    assert table["difference"]["t0"] == pytest.approx(100 * (1 - before[::65].mean()))
    assert table["p_holm"]["t0"] == pytest.approx(65 * table["p"]["t0"])
    assert table.index[table["p_holm"] < 0.05].tolist() == ["t0"]
    assert (table["p"] < 0.05).sum() > 1
    assert (
        "needs graded"
        in hvna("compare", scored("a", NOISE), scored("b", NOISE), "--by-type").output
    )


def seeded(name, seed, level, **model):
    """A run whose gain is `level` bits, give or take a little by question."""
    rng = np.random.default_rng([seed, len(name)])
    scores = pd.DataFrame({"information_gain": rng.normal(level, 0.05, 60), "image_id": range(60)})
    stored = {"gaze": {}, "leak": {}, "calibration": {}, "remap": {}}
    stored["extract"] = {"source": "gradient", "layer": "last", "head": "mean"}
    stored["model"] = {"name": "san", "features": {"grid": ""}, "seed": seed} | model
    return Results(f"{name}-{seed}", scores, RunInfo.from_stored(stored))


def table_of(runs, **labels):
    return compare(Comparison(runs, labels), [INFORMATION_GAIN]).set_index("run")


def test_runs_that_differ_only_in_seed_are_one_row_whose_interval_covers_the_seeds():
    levels = {"a": [1.0, 1.3, 0.7], "bb": [1.5, 0.9, 1.2]}
    runs = [
        seeded(name, seed, level, size=name)
        for name in levels
        for seed, level in enumerate(levels[name])
    ]
    table = table_of(runs)
    assert table.index.tolist() == ["a (3 seeds)", "bb (3 seeds)"]
    student = ttest_1samp(levels["a"], 0).confidence_interval()
    assert table.iloc[0][["low", "high"]].tolist() == pytest.approx(student, abs=0.05)
    assert table["difference"].iloc[1] == pytest.approx(0.2, abs=0.02)
    assert table["p"].iloc[1] == pytest.approx(ttest_rel(*levels.values()).pvalue, abs=0.05)
    assert table_of([runs[0], runs[3]])["p"].iloc[1] < 0.001  # what one seed each would have said
    assert table_of([*runs[:3], *runs[4:]])["p"].iloc[1] > 0.05  # with seeds that do not pair up


def test_labels_name_rows_and_keep_seeds_apart_or_pool_them():
    runs = [seeded("a", 1, 1), seeded("a", 2, 1), seeded("copy", 1, 1), seeded("b", 3, 1, size=2)]
    assert table_of(runs).index.tolist() == ["a (2 seeds)", "copy-1", "b-3"]
    assert table_of(runs[:2], **{"a-2": "SAN"}).index.tolist() == ["SAN (2 seeds)"]
    assert table_of(runs[:2], **{"a-1": "x", "a-2": "y"}).index.tolist() == ["x", "y"]
    for other, cause in (("b-3", r"differ in model\.size"), ("copy-1", "have the same seed")):
        with pytest.raises(InputError, match=cause):
            table_of(runs, **{"a-1": "x", other: "x"})


def test_metrics_and_labels_from_the_command_line():
    runs = scored("a=1", NOISE), scored("b", HUMAN), scored("c", HUMAN**2)
    labels = ["--label", "a=1=Noise = bad", "--label", "b=Ours", "--label", "c=Ours"]
    output = hvna("compare", *runs, "--metrics", "RHO, iou_50", *labels).output
    assert output.split()[:2] == ["rho", "iou_50"]
    assert "Ours (2 seeds) minus Noise = bad" in output
    assert "Holm's correction for the 2 tests shown" in output
    assert "there is no rh. Use some of" in hvna("compare", *runs, "--metrics", "rh").output
    assert "give RUN=TEXT" in hvna("compare", *runs, "--label", "d=Ours").output


def test_the_default_table_has_the_baselines_and_the_ceiling(demo):
    questions = demo / "questions/val_balanced_questions.json"
    ids = sorted(json.loads(questions.read_text()))[:40]
    for seed, name in enumerate("ab"):
        Path(name).mkdir()
        for question_id, values in zip(
            ids, np.random.default_rng(seed).random((40, 7, 7)), strict=True
        ):
            np.save(f"{name}/{question_id}.npy", values)
        options = ["--images", demo / "images", "--questions", questions]
        hvna("score", "--machine", name, "--human", demo / "gaze", "--out", name, *options)
    table = pd.read_csv(io.StringIO(hvna("compare", "a", "b", "--format", "csv").output))
    assert " ".join(table["metric"].unique()) == "information_gain explained cc nss auc rho jsd"
    means, own = (
        table.set_index(["run", "metric"])["mean"],
        json.loads(Path("b/metrics.json").read_text()),
    )
    for row, block in (("b", "image"), ("(edges)", "edges"), ("(ceiling)", "ceiling")):
        expected = own[block]["information_gain"]
        assert means[row, "information_gain"] == pytest.approx(expected, abs=1e-5)
    assert means["b", "explained"] == pytest.approx(own["image"]["explained"], abs=1e-5)
    assert table["p"].count() == 6
    assert "b does not clearly predict gaze" in (output := hvna("compare", "a", "b").output)
    assert "images are not the same" not in output
    shutil.copytree(demo / "images", "edited")
    shutil.copy("edited/100001.png", "edited/100000.png")
    options[1] = "edited"
    hvna("score", "--machine", "b", "--human", demo / "gaze", "--out", "c", *options)
    assert "images are not the same" in hvna("compare", "b", "c").output


def test_the_verdict_rests_on_information_gain_and_says_where_others_disagree():
    output = hvna("compare", scored("a", HUMAN + NOISE), scored("b", (HUMAN + NOISE) ** 6)).output
    assert "Compared with a, b predicts human attention " in output
    assert "In disagreement with that, b is worse by cc and jsd." in output


def test_a_lead_that_only_the_correction_hides_is_explained():
    runs = scored("a", NOISE[:7], human=HUMAN[:7]), scored("b", HUMAN[:7], human=HUMAN[:7])
    assert (
        "not clearly better or worse once p is corrected for 5 tests"
        in hvna("compare", *runs).output
    )
    assert "attention better (" in hvna("compare", *runs, "--metrics", "information_gain").output
