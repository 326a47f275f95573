"""The page in a real browser, its figures and tables, and the notebook's view of a run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import hvna as library
from hvna import metrics, notebook
from hvna.report.drawing import masked
from hvna.report.page import gallery
from tests.helpers import blobs, hvna, prepare_study, run_stages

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
        height = 800 if width > 600 else 640
        page = browser.new_page(offline=True, viewport={"width": width, "height": height})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on(
            "request",
            lambda sent: (
                sent.url.endswith(("/alone.html", "/away.html")) or trouble.append(sent.url)
            ),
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
    assert sorted(order := shown(page)) == sorted(gains.index)
    assert gains[order].diff().max() < 1e-4
    page.select_option("#sort", label="Closest to the gaze first, by jsd")
    assert scores["jsd"][shown(page)].diff().min() > -1e-4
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


def is_in_view(locator):
    return locator.evaluate(
        "(one) => { const box = one.getBoundingClientRect();"
        " return box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight"
        " && box.right <= innerWidth; }"
    )


@pytest.mark.parametrize("width", [1200, 360])
def test_the_first_screen_sets_the_model_against_peoples_agreement(run, visit, width):
    page, metrics = visit(run / "reports/index.html", width), notebook.load_run(run).metrics
    assert all(is_in_view(page.locator(part)) for part in ("h1", ".bars", "#bits"))
    assert "where simulated viewers look" in page.inner_text("h1")
    for role, block in (("human", "ceiling"), ("model", "image"), ("baseline", "edges")):
        bits = f"{metrics[block]['information_gain']:z.2f} bits"
        assert page.inner_text(f".bars .{role} strong") == bits
    labels = page.locator(".scores th[scope]")
    assert labels.count() == labels.locator("small").count() > 10
    assert page.locator(".key").all_inner_texts() == ["Blue", "orange", "Grey"]


def test_back_keeps_the_filtered_list_and_clear_undoes_it(run, visit, tmp_path):
    page = visit(run / "reports/index.html")
    everything = page.inner_text("#count")
    page.fill("#search", "many")
    page.select_option("#sort", label="Furthest from the gaze first, by rho")
    filtered = page.inner_text("#cards"), page.inner_text("#count")
    (tmp_path / "away.html").write_text("<link rel=icon href=data:,>")
    page.goto((tmp_path / "away.html").as_uri())
    page.go_back()
    assert page.input_value("#search") == "many"
    assert (page.inner_text("#cards"), page.inner_text("#count")) == filtered
    page.click("#clear")
    assert (page.input_value("#search"), page.inner_text("#count")) == ("", everything)


@pytest.mark.parametrize("width", [1200, 360])
def test_a_panel_low_in_the_window_opens_large_and_escape_closes_it(run, visit, width):
    page = visit(run / "reports/index.html", width)
    button = page.locator(".card").nth(2).locator("button").first
    button.evaluate("(one) => one.scrollIntoView({block: 'end'})")
    button.click()
    place, large = page.evaluate("scrollY"), page.locator("#large .picture")
    assert page.locator("#large figcaption").all_inner_texts() == [
        "Simulated gaze",
        "Machine attention",
    ]
    ours, theirs = (large.nth(at).bounding_box() for at in (0, 1))
    assert is_in_view(large.first)
    assert ours["width"] > 1.7 * button.bounding_box()["width"]
    assert (ours["y"] == theirs["y"]) == (width > 600)
    page.fill("#fade", "0")
    assert large.first.locator("canvas").evaluate("(one) => getComputedStyle(one).opacity") == "0"
    colours = large.first.locator("img").evaluate("(one) => getComputedStyle(one).filter")
    assert colours == "grayscale(0)"
    page.keyboard.press("Escape")
    assert not page.locator("#large").is_visible()
    assert button.evaluate("(one) => one === document.activeElement")
    assert page.evaluate("scrollY") == place


def test_show_more_keeps_the_focus_and_every_figure_is_linked(run, visit):
    page = visit(run / "reports/index.html", 360)
    page.focus("#show-more")
    page.keyboard.press("Enter")
    assert page.locator(".card").nth(4).evaluate("(one) => one === document.activeElement")
    header = "(one) => getComputedStyle(one, '::before').content"
    assert page.locator("td[data-metric]").first.evaluate(header) == '"information gain"'
    links = set(page.locator(".links a").evaluate_all("(all) => all.map((a) => a.text)"))
    assert links == {path.name for path in (run / "reports/figures").iterdir()}
    assert "Best head" in page.inner_text("#more")
    assert "faithfulness.pdf" in page.inner_text("#more")


@pytest.mark.slow
def test_every_one_of_thousands_of_questions_is_found_and_counted(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MAX_IMAGES", 5)
    ids = [f"{number}{letter}" for number in range(1000) for letter in "AB"]
    human = blobs(centres := np.random.default_rng(0).uniform(0.2, 0.8, (2000, 2)))
    questions = pd.DataFrame({"question_id": ids, "question": "Why?", "answer": "yes"})
    library.score(
        blobs(centres + np.random.default_rng(1).normal(0, 0.05, (2000, 2))),
        human,
        questions=questions.assign(image=[f"{row % 20}.png" for row in range(2000)]),
        images={f"{number}.png": Image.new("RGB", (56, 56), "red") for number in range(20)},
        predictions=dict.fromkeys(ids, "yes") | dict.fromkeys(["3A", "500B", "999B"], "no"),
        out=tmp_path / "out",
        report=True,
    )
    page = visit(tmp_path / "out/index.html")
    assert page.inner_text("#count") == "Showing 4 of 2,000."
    assert (tmp_path / "out/index.html").stat().st_size < 6e6
    page.select_option("#mark", "wrong")
    assert sorted(shown(page)) == ["3A", "500B", "999B"]
    page.click("#clear")
    unpictured = 0
    for row in range(8, 20):
        page.fill("#search", ids[row].lower())
        card = page.locator(".card").first
        assert card.locator(".facts span:last-child").inner_text() == ids[row]
        brightest = card.locator("canvas").first.evaluate(
            "(one) => { const all = one.getContext('2d').getImageData(0, 0, one.width, one.width)"
            ".data.filter((_, at) => at % 4 === 1), at = all.indexOf(Math.max(...all));"
            " return [(at % one.width) / one.width, at / one.width ** 2]; }"
        )
        assert brightest == pytest.approx(centres[row], abs=0.06)
        if not card.locator("img").count():
            unpictured += 1
            assert f'overlay("{ids[row]}")' in card.locator(".unpictured").inner_text()
    assert 7 <= unpictured < 12


@pytest.mark.slow
def test_a_comparison_of_three_says_how_they_differ_and_sorts_by_size(
    run, visit, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(run, tmp_path / "study"))
    shutil.copytree("reports", "plain")
    for source in ("rollout", "gradient"):
        run_stages(
            f"extract.source={source}", only=["extract", "remap", "resize", "probe", "score"]
        )
        shutil.copytree("reports", source)
    hvna("compare", "plain", "rollout", "gradient", "--report", "all")
    page = visit("all/index.html", 360)
    assert (
        "extract.source (reduction and gradient)" in page.locator(".differences").last.inner_text()
    )
    cells = page.locator("tr", has_text="gradient minus plain").locator("td[data-metric]")
    names = cells.evaluate_all("(all) => all.map((one) => one.dataset.metric)")
    assert {"jsd ↓", "information gain (bits) ↑"} <= set(names)
    assert cells.first.locator("small").last.inner_text() in ("better", "worse", "not clear")
    runs = (notebook.load_run(name).scores for name in ("plain", "rollout", "gradient"))
    gains = pd.concat([one["information_gain"] for one in runs], axis=1)
    assert (gains.max(axis=1) - gains.min(axis=1))[shown(page)].diff().max() < 1e-4
    assert page.locator(".card").first.locator("em").count() == 3


def test_a_run_that_is_ahead_on_every_measure_but_not_clearly_is_said_to_be(
    visit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    centres = rng.uniform(0.2, 0.8, (12, 2))
    off = centres + rng.normal(0, 0.06, (12, 2))
    better = np.vstack([centres[:2], off[2:]])
    for name, places in (("a", off), ("b", better)):
        library.score(dict(enumerate(blobs(places))), dict(enumerate(blobs(centres))), out=name)
    hvna("compare", "a", "b", "--report", "both", "--metrics", "information_gain,cc,jsd")
    answer = visit("both/index.html").inner_text("h1")
    assert "not clearly better or worse" in answer
    assert "its means are better on all 3 measures" in answer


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
