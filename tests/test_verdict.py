"""The verdict's words, on maps whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks import validity
from hvna.analysis.baselines import centre_map
from hvna.analysis.evaluation import evaluate
from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import load_results
from hvna.analysis.summary import summarise
from hvna.data.gaze.settings import GazeSettings
from hvna.report.external import Inputs, read_evidence
from hvna.report.methods import describe_run, methods
from hvna.report.verdict import disagreement, findings, headline
from tests.helpers import Checkout, blobs, evidence_of, hvna, planted_study, run_stages

MAPS, FIXATIONS, IMAGES = planted_study(12, 2)
CHANGES = {
    "squared": np.square,
    "top tenth": lambda maps: maps * (maps >= np.quantile(maps, 0.9, (1, 2), keepdims=True)),
    "with a blob": lambda maps: (
        0.95 * maps / maps.sum((1, 2), keepdims=True)
        + 0.05 * (blob := centre_map(maps.shape[1])) / blob.sum()
    ),
}


def judged(maps, fixations=FIXATIONS, images=IMAGES, **more):
    scores = evaluate(evidence_of(maps, fixations=fixations, images=images, **more))
    summary, info = summarise(scores), RunInfo(counts=scores.counts)
    return findings(summary, scores.counts), summary, info


def answers(found):
    return {key: one.answer for key, one in found.items()}


def test_a_map_on_the_target_gets_every_yes_and_says_where_rho_disagrees():
    sharp = CHANGES["top tenth"](MAPS) ** 4
    sharp += 1e-6 * (1 - centre_map(56))  # which orders the empty cells backwards
    found, summary, info = judged(sharp, edges=np.roll(MAPS, 2, 0).__getitem__)
    assert set(answers(found).values()) == {"yes"}
    assert list(found) == ["predicts_gaze", "beyond_edges", "depends_on_question", "explained"]
    gain, ceiling = (summary["mean"][block, "information_gain"] for block in ("image", "ceiling"))
    assert summary["mean"]["image", "explained"] == pytest.approx(gain / ceiling)
    assert f"by {gain:.2f} bits, which is {gain / ceiling:.0%} of the" in headline(summary, info)
    assert all("[" in str(one) for one in found.values())
    (sentence,) = disagreement(summary, found["predicts_gaze"])
    assert "rho (" in sentence
    assert "cc (" not in sentence
    assert "behind the centre baseline" in sentence


def test_a_map_that_knows_the_image_alone_does_not_depend_on_the_question():
    by_image = MAPS.reshape(12, 2, 56, 56).sum(1).repeat(2, 0)
    found, summary, info = judged(by_image, edges=by_image.__getitem__)
    assert list(answers(found).values()) == ["yes", "no sign", "no sign", "yes"]
    assert headline(summary, info).endswith("It does not clearly add to the image's edges.")


def test_a_fixed_map_that_beats_a_noisy_centre_bias_is_not_said_to_predict_gaze():
    rng = np.random.default_rng(0)
    places = rng.normal([0.3, 0.6], [0.02, 0.2], (15 * 3, 2)).clip(0, 1)
    fixations = pd.DataFrame(places, columns=["x", "y"])
    fixations = fixations.assign(question_id=(fixations.index // 3).astype(str), viewer="v")
    down, across = (
        np.exp(-0.5 * (((np.arange(56) + 0.5) / 56 - m) / s) ** 2)
        for m, s in ((0.6, 0.2), (0.3, 0.02))
    )
    found, summary, info = judged(
        np.tile(np.outer(down, across), (15, 1, 1)), fixations, np.arange(15)
    )
    assert summary["low"]["image", "information_gain"] > 0
    assert found["predicts_gaze"].answer == "no sign"
    assert "does not clearly predict" in headline(summary, info)
    assert "ahead of the centre baseline" in disagreement(summary, found["predicts_gaze"])[0]


def test_a_significant_but_tiny_lead_is_called_tiny():
    maps = blobs(np.random.default_rng(0).random((60, 2)))
    scores = evaluate(evidence_of(maps, human=1 + 0.8 * maps))
    summary = summarise(scores)
    assert 0 < summary["low"]["image", "information_gain"] < 0.02
    assert str(findings(summary)["predicts_gaze"]).count("Yes, but by a tiny amount") == 1
    assert "only by a tiny amount" in headline(summary, RunInfo(counts=scores.counts))


def test_a_map_that_follows_only_the_words_does_not_depend_on_the_image():
    maps = np.tile(blobs(np.array([[0.25, 0.5], [0.75, 0.5]])), (10, 1, 1))
    human = maps + 0.1 * np.random.default_rng(0).random(maps.shape)
    scores = evaluate(
        evidence_of(maps, human, np.arange(20) // 2, question=["Left?", "Right?"] * 10)
    )
    found = answers(findings(summarise(scores)))
    assert (found["predicts_gaze"], found["depends_on_image"]) == ("yes", "no sign")


def test_what_cannot_be_told_says_why():
    found, summary, _ = judged(*planted_study(8, viewers=4))
    assert [one.words for one in found.values()][1:] == [
        "Cannot tell without the images",
        "Cannot tell without several questions on one image",
        "Cannot tell from a median of 4 viewers a question",
    ]
    assert ("image", "explained") not in summary.index
    for count in (1, 4):
        found, summary, info = judged(*planted_study(count, 2))
        assert set(answers(found).values()) == {"cannot tell"}
        assert found["predicts_gaze"].words == "Cannot tell from fewer than 6 images"
        assert headline(summary, info).startswith("There are too few images")


@pytest.mark.parametrize("change", CHANGES)
def test_a_maps_sharpness_or_a_little_blob_changes_no_verdict(change):
    edges = MAPS.reshape(12, 2, 56, 56).sum(1).repeat(2, 0).__getitem__
    found, summary, _ = judged(CHANGES[change](MAPS), edges=edges)
    assert set(answers(found).values()) == {"yes"}
    assert summary["mean"]["image", "explained"] == pytest.approx(1.15, abs=0.15)


def save_maps(folder, ids, maps, as_png=False):
    folder.mkdir()
    for name, values in zip(ids, maps, strict=True):
        if as_png:
            Image.fromarray((255 * values / values.max()).round().astype(np.uint8)).save(
                folder / f"{name}.png"
            )
        else:
            np.save(folder / f"{name}.npy", values)
    return folder


@pytest.mark.slow
def test_half_of_interiors_viewers_explain_the_other_half(reference, tmp_path):
    study = reference / "data/interiors"
    fixations = pd.read_csv(study / "gaze/fixations.csv", dtype=str)
    first = fixations["viewer"].isin(sorted(set(fixations["viewer"]))[::2])
    for name, rows in (("first", fixations[first]), ("second", fixations[~first])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    ids, questions = sorted(set(fixations["question_id"])), study / "questions/questions.csv"
    flat = save_maps(tmp_path / "flat", ids, np.ones((len(ids), 2, 2)))

    def maps_of(name):
        inputs = tmp_path / f"{name}.csv", study / "images", questions
        opened = read_evidence(Inputs(flat, *inputs, GazeSettings(format="table", blur=32)))
        return opened[0].fine["human"](slice(None))

    def scored(name, maps, human):
        options = ["--images", study / "images", "--questions", questions, "--blur", 32]
        machine = save_maps(tmp_path / name, ids, maps)
        hvna("score", "--machine", machine, "--human", human, "--out", machine / "out", *options)
        return json.loads((machine / "out/metrics.json").read_text())

    half = maps_of("first")
    whole = scored("half", half, tmp_path / "second.csv")
    assert 0.8 < whole["image"]["explained"] < 1.1
    pictures = save_maps(tmp_path / "png", ids, maps_of("second"), as_png=True)
    as_pictures = scored("top", CHANGES["top tenth"](half), pictures)
    assert as_pictures["image"]["rho"] < as_pictures["others"]["rho"]  # why rho cannot judge
    assert as_pictures["verdict"] == whole["verdict"]
    assert as_pictures["verdict"]["beyond_edges"] == "yes"
    assert "explained" not in as_pictures["image"]


@pytest.mark.slow
def test_blind_maps_are_seldom_said_to_predict_air_ds_gaze(reference):
    """A short form of `python -m benchmarks.validity blind`."""
    maps, rng = reference / "data/air-d/gaze/aggregated_maps/fixmaps", np.random.default_rng(0)
    whole = validity._study(maps, maps, None, None, 30)
    names = whole.questions["image_id"].to_numpy()
    studies = [validity.draw(whole, rng.choice(names, 30, replace=False)) for _ in range(30)]
    assert pd.DataFrame(validity.false_claims(one, rng) for one in studies).mean(axis=None) <= 0.07


def test_the_run_is_named_and_its_methods_are_true(study):
    limit = "studies/demo.yaml:train"
    run_stages(
        f"{limit}.epochs=6",
        f"{limit}.max_steps=3",
        "model.feature=region",
        "remap.kernel=gaussian",
        "supervision.mode=finetune",
        "supervision.target=centre",
    )
    run = load_results("workspace")
    line = describe_run(run.info)
    assert line in (study / "reports/verdict.txt").read_text()
    assert line.startswith(
        "Model: MCAN-tiny on region features; method: reduction, regions as Gaussians of sigma 40 "
        "pixels; supervision: finetune with centre control maps, weight 25; blur: sigma 12 pixels"
    )
    fixations, text = pd.read_parquet("data/gaze/fixations.parquet"), methods(run.info)
    assert "trained for 3 steps" in text
    assert "by fine-tuning for 3 steps" in text
    assert "epoch" not in text
    assert (
        f"{len(run.scores)} questions on {run.scores['image_id'].nunique()} images, with "
        f"{len(fixations):,} fixations of {fixations['viewer'].nunique()} viewers (a median of 5"
    ) in text
    assert {"beyond_boxes", "predicts_reading"} <= run.info.verdict.keys()
    older = run.info.updated(model=run.info.model.stored() | {"trained": None})  # as in hvna 0.2.0
    assert "6 epochs or 3 steps, whichever came first" in methods(older)


def test_pooled_maps_are_not_said_to_weigh_their_viewers(tmp_path):
    folder = save_maps(tmp_path / "maps", range(3), MAPS[:3])
    hvna("score", "--machine", folder, "--human", folder, "--out", tmp_path, "--name", "Mine")
    info = load_results(str(tmp_path)).info
    assert describe_run(info).startswith(
        "Model: Mine; method: maps read from files; supervision: unknown"
    )
    assert "weigh" not in methods(info)
    assert "do not say how many viewers" in methods(info)


@pytest.mark.slow
def test_a_metric_that_is_added_to_the_list_reaches_every_output(tmp_path):
    checkout = Checkout(tmp_path)
    entry = 'Metric(name="twin", function=sim, main=True), ACCURACY)'
    path = tmp_path / "hvna/metrics/__init__.py"
    path.write_text(path.read_text().replace("ACCURACY,\n)", entry))
    save_maps(tmp_path / "a", range(8), MAPS[:8])
    save_maps(tmp_path / "b", range(8), MAPS[8:16])
    command = "python", "-c", "from hvna.cli import app; app()"
    for name in "ab":
        checkout.run(
            *command, "score", "--machine", name, "--human", "a", "--out", name, "--report"
        )
    outputs = "metrics.json verdict.txt summary.csv index.html figures/scores.tex distributions.csv"
    for name in [*outputs.split(), "scores_by_question.csv"]:
        assert "twin" in (tmp_path / "b" / name).read_text(), name
    assert "twin" in checkout.run(*command, "compare", "a", "b")
