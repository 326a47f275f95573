"""The page in a real browser, its figures and tables, and the notebook's view of a run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from hvna import metrics, notebook
from hvna.report.drawing import masked
from hvna.report.page.gallery import choose
from tests.helpers import hvna, prepare_study, run_stages

ODD = "=1+1 <script>window.ran=1</script> {{ 7*7 }} $x_1$ 犬は何色ですか"


@pytest.fixture(scope="module")
def run(demo, tmp_path_factory):
    """A small demo's folder, in which every question and one type are awkward text."""
    folder = prepare_study(demo, tmp_path_factory.mktemp("study"))
    path = folder / "data/raw/demo/questions/val_balanced_questions.json"
    records = json.loads(path.read_text())
    for record in records.values():
        record["question"] = f"{ODD} {record['question']}"
        record["types"]["structural"] = record["types"]["structural"].replace("verify", '=<b>"$_$')
    path.write_text(json.dumps(records))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_stages("probe.sweep=true", "probe.faithfulness=true")
        run_stages(only=["report"])
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a lone copy of a page, offline. Any message, error or request fails the test."""
    trouble = []

    def opened(path, width=1200):
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on(
            "request", lambda sent: sent.url.endswith("/alone.html") or trouble.append(sent.url)
        )
        page.goto(Path(shutil.copy(path, tmp_path / "alone.html")).as_uri())
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield opened
    assert not trouble


def shown(page):
    while page.locator("#show-more").is_visible():
        page.click("#show-more")
    return [text.split()[-1] for text in page.locator(".facts span:last-child").all_inner_texts()]


def test_search_sort_and_filters(run, visit):
    page, scores = visit(run / "reports/index.html"), notebook.load_run(run).scores
    assert page.inner_text("body").startswith("Simulated gaze")
    gains, printed = scores["information_gain"], (run / "reports/verdict.txt").read_text()
    assert f"\n{page.inner_text('h1')}\n" in printed
    assert f"{gains.mean():+z.3f} bits" in page.inner_text(".verdicts")
    assert shown(page) == gains.sort_values(ascending=False, kind="stable").index.tolist()
    page.select_option("#sort", label="jsd, lowest first")
    assert scores["jsd"][shown(page)].is_monotonic_increasing
    page.fill("#search", "MANY  circles")
    assert set(shown(page)) == set(scores.index[scores["question"].str.contains("many circles")])
    page.fill("#search", "")
    page.select_option("#type", '=<b>"$_$')
    page.select_option("#mark", "wrong")
    expected = scores.index[scores["type"].str.startswith("=") & (scores["accuracy"] == 0)]
    assert sorted(shown(page)) == sorted(expected) != []
    page.fill("#search", "zebra")
    assert page.inner_text("#count") == "No question matches."


def test_it_fits_a_phone_and_users_text_stays_text(run, visit):
    page = visit(run / "reports/index.html", width=360)
    assert page.locator(".card h3").first.inner_text().startswith(ODD)
    assert page.evaluate("window.ran") is None
    assert page.locator(".card").first.locator("figure").count() == 4


def test_users_text_stays_text_in_figures_latex_and_csv(run):
    reports = run / "reports"

    def text_of(name):
        return "".join(PdfReader(reports / f"figures/{name}.pdf").pages[0].extract_text().split())

    assert "".join(ODD.split()) in text_of("examples")
    assert '=<b>"$_$(' in text_of("information_gain_by_question_type")
    assert "'=" not in text_of("information_gain_by_question_type")
    assert "Simulatedgaze" in text_of("scores")
    latex = (reports / "figures/examples.tex").read_text()
    assert r"\textless{}script\textgreater{}" in latex
    assert r"\{\{ 7{*}7 \}\} \$x\_1\$ 犬は何色ですか" in latex
    assert pd.read_csv(reports / "scores_by_question.csv")["question"][0].startswith(f"'{ODD}")
    stems = {path.stem for path in reports.glob("figures/*.png")}
    assert {"sweep", "faithfulness", "iou", "training_loss"} <= stems


def test_pages_of_score_and_compare_with_no_images(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    human, noise = np.random.default_rng(0).random((2, 30, 9, 9))
    noise[3] = 0
    for name, maps in (("human", human), ("noise", noise), ("close", human + noise)):
        Path(name).mkdir()
        for row, values in enumerate(maps):
            np.save(f"{name}/{row}.npy", values)
    hvna("score", "--machine", "noise", "--human", "human", "--out", "a", "--report")
    hvna("score", "--machine", "close", "--human", "human", "--out", "<i>")
    page = visit("a/index.html")
    assert "shows the maps alone" in page.inner_text("#gallery")
    assert shown(page)[-1] == "3"
    assert "1 questions have no score" in page.inner_text("#left-out")
    hvna("compare", "a", "<i>", "--report", "both")
    page = visit("both/index.html", width=360)
    assert "<i> predicts human attention better" in page.inner_text("h1")
    captions = page.locator(".card").first.locator("figcaption").all_inner_texts()
    assert captions == ["Human attention", "a", "<i>"]
    assert "another folder" in hvna("compare", "a", "<i>", "--report", "a").output

    # Scoring again leaves nothing of the earlier page, and all that is the user's.
    Path("a/figures/mine.png").touch()
    for row in range(2, 30):
        Path(f"close/{row}.npy").unlink()
    hvna("score", "--machine", "close", "--human", "human", "--out", "a")
    assert visit("a/index.html").inner_text("h1").startswith("There are too few images")
    assert Path("a/figures/mine.png").exists()


def test_a_large_gallery_has_the_best_the_worst_and_a_sample():
    rho = pd.Series(np.random.default_rng(0).permutation(4000).astype(float)).where(
        lambda x: x >= 10
    )
    chosen, note = choose(rho, "best and worst")
    assert len(set(chosen)) == 240
    assert {*range(10, 70), *range(3940, 4000)} < set(rho[chosen])
    assert 1500 < rho[chosen].median() < 2500
    assert note.startswith("240 of the 4,000 questions")
    assert chosen.equals(choose(rho, "")[0])


def test_a_run_from_python(run):
    loaded = notebook.load_run(run)
    question_id = loaded.scores.index[5]
    np.testing.assert_allclose(metrics.rho(loaded.machine, loaded.human), loaded.scores["rho"])
    again = notebook.score(loaded.machine, loaded.human)
    np.testing.assert_allclose(again[["jsd", "centre_auc"]], loaded.scores[["jsd", "centre_auc"]])
    assert loaded.attention[question_id].words == loaded.scores["question"][question_id].split()
    assert loaded.metrics["simulated_gaze"]
    assert loaded.overlay(question_id).size == (280, 210)
    with pytest.raises(KeyError, match="ids are text"):
        loaded.overlay(int(question_id))


def test_a_folder_of_results_never_gets_another_runs_attention(study):
    run_stages()
    shutil.copytree("reports", "first")
    assert notebook.load_run("first").attention
    run_stages("extract.source=rollout", only=["extract"])
    with pytest.raises(LookupError, match="from another run"):
        _ = notebook.load_run("first").attention
    Path("maps").mkdir()
    np.save("maps/1.npy", np.eye(3))
    hvna("score", "--machine", "maps", "--human", "maps", "--out", "scored")
    with pytest.raises(LookupError, match="scored from maps"):
        _ = notebook.load_run("scored").attention


def test_an_overlay_puts_a_map_where_it_belongs(demo):
    white = notebook.overlay(demo / "images/100000.png", np.ones((1, 1))).point(lambda _: 255)
    for picture in (
        notebook.overlay(white, [[0, 0, 1], [0, 0, 0]]),
        masked(white, [[0, 0, 1], [0, 0, 0]]),
    ):
        rows, columns = np.nonzero(np.asarray(picture)[..., 1] > 200)
        assert (rows.min(), rows.max(), columns.min(), columns.max()) == (0, 104, 187, 279)


def test_explain_with_our_checkpoint(run, monkeypatch):
    monkeypatch.chdir(run)
    row = notebook.load_run().scores.iloc[0]
    image = f"data/raw/demo/images/{row['image_id']}.png"
    assert (
        f"\n{row['prediction']}\n"
        in hvna("explain", image, row["question"], "--model", "data/model").output
    )
    assert "training: kreise." in hvna("explain", image, "Kreise?", "--model", "data/model").output
    shutil.copy(image, "new.png")
    output = hvna("explain", image, "Why?", "--model", "data/model", "--out", "new.png").output
    assert "did not draw it" in output
    assert Path("new.png").read_bytes() == Path(image).read_bytes()
    assert (
        "none for image new" in hvna("explain", "new.png", "Why?", "--model", "data/model").output
    )


def test_the_notebook_scores_maps_of_several_sizes_and_refuses_a_row_of_tokens():
    base = np.random.default_rng(0).random((7, 7))
    human = [np.kron(base, np.ones(shape)) for shape in ((4, 6), (10, 2))]
    assert notebook.score([base, base], human)["cc"].tolist() == pytest.approx([1, 1])
    with pytest.raises(ValueError, match=r"shape \(1, 576\).*reshape"):
        notebook.score(np.ones((1, 576)), base)
