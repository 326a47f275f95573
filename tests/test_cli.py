import json
import resource

import numpy as np
import pandas as pd
import pytest

from hvna.io import write_text
from hvna.report.publishing import publishing
from tests.helpers import hvna


def score(out, *options):
    result = hvna("score", *options, "--out", out)
    metrics = out / "metrics.json"
    return result, json.loads(metrics.read_text()) if metrics.exists() else None


def save(folder, **maps):
    folder.mkdir()
    for question_id, values in maps.items():
        np.save(folder / f"{question_id}.npy", values)
    return folder


def test_maps_of_any_size_against_maps(tmp_path):
    base = np.random.default_rng(0).random((7, 7))
    machine = save(tmp_path / "m", a=base, b=0 * base, c=base)
    human = save(tmp_path / "h", a=np.kron(base, np.ones((9, 5))), b=base, d=base, e=base)
    result, metrics = score(tmp_path / "out", "--machine", machine, "--human", human)
    assert metrics["image"] == {
        "cc": 1,
        "auc": 1,
        "rho": 1,
        "jsd": 0,
        "iou": 1,
        "questions": 1,
        "undefined": 1,
    }
    assert metrics["left_out"] == {"machine_maps_without_gaze": 1, "gaze_without_machine_map": 2}
    assert "centre baseline" in result.output
    assert "simulated" not in result.output + str(metrics)
    assert pd.read_parquet(tmp_path / "out/scores.parquet")["question_id"].tolist() == ["a", "b"]


def test_the_demos_fixations_are_labelled_as_simulated(demo, tmp_path):
    machine = save(tmp_path / "m", **{"00000001": np.eye(5)})
    options = ["--machine", machine, "--human", demo / "gaze"]
    result, _ = score(tmp_path / "out", *options)
    assert "Add --images DIR and --questions FILE" in result.output
    options += [
        "--images",
        demo / "images",
        "--questions",
        demo / "questions/val_balanced_questions.json",
    ]
    result, metrics = score(tmp_path / "out", *options)
    assert metrics["simulated_gaze"] is True
    assert "against simulated gaze" in result.output
    assert (
        score(tmp_path / "out", *options, "--blur", 5)[1]["image"]["jsd"] > metrics["image"]["jsd"]
    )


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        ({"b": np.eye(3)}, "no question in common"),
        ({"a": np.zeros((3, 3))}, "none of the 1 questions can be scored"),
        ({}, "has no maps"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(tmp_path, maps, message):
    folders = [
        "--machine",
        save(tmp_path / "m", **maps),
        "--human",
        save(tmp_path / "h", a=np.eye(3)),
    ]
    result, _ = score(tmp_path / "out", *folders)
    assert result.exit_code == 1
    assert message in result.output
    assert len(result.output.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_air_d_wrong_against_right_answers(reference, tmp_path):
    maps = reference / "data/air-d/gaze/aggregated_maps"
    _, metrics = score(
        tmp_path, "--machine", maps / "fixmaps_incorr", "--human", maps / "fixmaps_corr"
    )
    assert (metrics["image"]["questions"], metrics["image"]["undefined"]) == (932, 2)


def test_air_d_centre_baseline(reference, tmp_path):
    maps = reference / "data/air-d/gaze/aggregated_maps/fixmaps"
    _, metrics = score(tmp_path, "--machine", maps, "--human", maps)
    expected = {"rho": 0.641, "jsd": 0.254, "auc": 0.827, "questions": 1454}
    assert {key: metrics["centre"][key] for key in expected} == pytest.approx(expected, abs=5e-4)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def options(tmp_path):
    machine, human = np.random.default_rng(0).random((2, 40, 40))
    return "--machine", save(tmp_path / "m", a=machine), "--human", save(tmp_path / "h", a=human)


@pytest.mark.parametrize("scored_before", [False, True])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, options, scored_before):
    (out := tmp_path / "out").mkdir()
    if scored_before:
        score(out, *options)
    (out / "summary.csv").write_text("mine")
    before = files_of(out)
    result, _ = score(out, *options, "--size", 7)
    assert "has summary.csv, which this hvna did not write" in result.output
    assert files_of(out) == before
    (out / "summary.csv").rename(out / "my summary.csv")
    assert score(out, *options, "--size", 7)[0].exit_code == 0
    assert (out / "my summary.csv").read_text() == "mine"


def test_files_that_the_new_results_lack_are_removed_if_they_are_ours(tmp_path):
    for names in (["a", "figures/b", "edited"], ["a"]):
        with publishing(tmp_path / "out") as scratch:
            for name in names:
                write_text(scratch / name, str(names))
        (tmp_path / "out/edited").write_text("mine")
    assert {path.name for path in files_of(tmp_path)} == {"a", "edited", ".hvna.json"}


def test_a_full_disk_leaves_the_earlier_results_whole(tmp_path, options):
    score(out := tmp_path / "out", *options)
    before, limits = files_of(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before[out / "scores.parquet"]) - 99, limits[1]))
    try:
        results = [score(folder, *options, "--size", 7)[0] for folder in (out, tmp_path / "new")]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"no room to write {out} (" in results[0].output
    assert files_of(out) == before
    assert results[1].exit_code == 1
    assert not (tmp_path / "new").exists()


def test_images_that_match_no_question_are_not_ignored(tmp_path, options, demo):
    result, _ = score(tmp_path / "out", *options, "--images", demo / "images")
    assert "has no file for image a. Add --questions" in result.output
