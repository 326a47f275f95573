"""The `hvna` command. Each subcommand imports what it needs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from hvna.io import exit_on_error
from hvna.startup import prepare_process

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)

Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set-param", "-S", metavar="KEY=VALUE", help="As for `dvc exp run`, but not saved."
    ),
]
GradingRules = Annotated[
    Literal["original", "current", "exact", "relaxed"] | None,
    typer.Option(
        "--rules",
        help="VQA's scorer before March 2021 or, by default, since. ChartQA's default is relaxed, "
        "and your own table's is exact.",
    ),
]


@app.callback()
def main() -> None:
    """Does a visual question answering model look where people look?"""
    prepare_process()


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a study folder in which `dvc repro` works, or bring one up to this version."""
    from hvna.pipeline import init as folders

    with exit_on_error():
        folders.init(folder)


@app.command()
def download(
    study: Literal["interiors", "taskvis"],
    mirror: Annotated[
        str, typer.Option(metavar="URL", help="In place of https://raw.githubusercontent.com.")
    ] = "",
) -> None:
    """Fetch a real eye-tracking study from its authors, into this folder's raw data."""
    from hvna.data.public import download as public
    from hvna.pipeline.settings import load_settings_here, raw_folder

    with exit_on_error():
        folder = raw_folder(*load_settings_here([f"study={study}"]))
        public.download(study, folder, mirror or public.HOST)


@app.command()
def worker() -> None:
    """On each further machine, in the study's shared folder: take part in the first one's runs."""
    with exit_on_error():
        from hvna.pipeline.worker import serve

        serve()


@app.command(hidden=True)
def stage(name: str) -> None:
    """Run one stage of a study folder's pipeline."""
    from hvna.pipeline import init as folders

    with exit_on_error():
        folders.run_stage(name)


@app.command()
def score(
    machine: Annotated[
        Path, typer.Option(metavar="DIR", help="Maps named <question id>.png or .npy.")
    ],
    human: Annotated[Path, typer.Option(help="A folder of such maps, or tables of fixations.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For fixations and the report: the images.")
    ] = None,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Each question's image.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set-param",
            "-S",
            metavar="gaze.KEY=VALUE",
            help="What the gaze's files do not say: files, columns.NAME, units, origin, time_unit, "
            "screen, shown, blur, or blur_degrees with pixels_per_degree.",
        ),
    ] = None,
    blur: Annotated[
        float | None,
        typer.Option(metavar="PIXELS", help="For fixations: the Gaussian's sigma; else 30."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="For fixations: a column that has another name."),
    ] = None,
    areas: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Each question's areas of interest.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The model's answers, to grade.")
    ] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The true answers, if not in --questions.")
    ] = None,
    rules: GradingRules = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The model's, if not that of its folder.")
    ] = None,
    size: Annotated[int, typer.Option(min=2, max=1024, help="Cells a side when scoring.")] = 14,
    report: Annotated[
        bool, typer.Option("--report", help="Also write index.html and figures.")
    ] = False,
) -> None:
    """Say whether any model's maps predict gaze, and score them beside the baselines."""
    with exit_on_error():
        from hvna.data.gaze.settings import gaze_from_options
        from hvna.report.external import Inputs, answers_to_grade, gaze_format, score_and_publish
        from hvna.report.publishing import written_before

        short = [f"gaze.columns.{pair}" for pair in column or ()]
        short += [] if blur is None else [f"gaze.blur={blur}"]
        gaze = gaze_from_options(gaze_format(human), [*short, *(overrides or ())])
        inputs = Inputs(machine, human, images, questions, gaze, size, areas)
        answers = answers_to_grade(predictions, annotations, questions, rules)
        print(score_and_publish(inputs, answers, name, out, report))
        if "index.html" in written_before(out):
            _name_page(out)


def _name_page(folder: Path) -> None:
    print(f"Wrote {folder / 'index.html'}, and figures beside it.", file=sys.stderr)


@app.command()
def accuracy(
    annotations: Annotated[
        Path,
        typer.Option(metavar="FILE", help="VQA's, GQA's, ChartQA's, TextVQA's, VizWiz's or yours."),
    ],
    predictions: Annotated[
        Path, typer.Option(metavar="FILE", help="A submission file, LLaVA's JSONL, or a table.")
    ],
    rules: GradingRules = None,
    choices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="GQA's, for validity and plausibility.")
    ] = None,
    per_question: Annotated[bool, typer.Option("--per-question", help="List each score.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Grade a predictions file as the official scorers do."""
    from hvna.report.accuracy import describe_accuracy, grade_file

    with exit_on_error():
        summary = grade_file(annotations, predictions, choices, rules, per_question)
    print(json.dumps(summary, indent=2) if as_json else describe_accuracy(summary))


@app.command()
def check(
    overrides: Overrides = None,
) -> None:
    """Say what the study has, what it lacks, and how its parts join."""
    from hvna.pipeline.check import StudyCheck
    from hvna.pipeline.settings import load_settings_here

    with exit_on_error():
        ready = StudyCheck(*load_settings_here(overrides or ())).run()
    raise typer.Exit(0 if ready else 1)


@app.command()
def explain(
    image: Path,
    question: str,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="A hub id, a folder such as data/model, or my_module:build."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .pdf or .svg.")] = Path(
        "explained.png"
    ),
    source: Annotated[
        str, typer.Option("--source", "--method", help="The method, as extract.source.")
    ] = "auto",
    layer: Annotated[str, typer.Option(help="A number from 1, last or mean.")] = "auto",
    head: Annotated[str, typer.Option(help="A number from 1, or mean.")] = "mean",
) -> None:
    """Answer one question, and draw where the model looked."""
    from hvna.explain import explain_to_file

    with exit_on_error():
        explain_to_file(image, question, model, out, method=source, layer=layer, head=head)


Runs = Annotated[
    list[str],
    typer.Argument(metavar="RUN...", help="DVC experiments, result folders, or `workspace`."),
]
TableFormat = Annotated[
    Literal["text", "markdown", "csv", "latex"], typer.Option("--format", help="Of the table.")
]
MetricNames = Annotated[
    str | None, typer.Option("--metrics", metavar="A,B", help="In place of the usual ones.")
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Replace earlier experiments of the same names.")
]


@app.command()
def compare(
    runs: Runs,
    form: TableFormat = "text",
    names: MetricNames = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="RUN=TEXT", help="A run's name in the table.")
    ] = None,
    by_type: Annotated[
        bool, typer.Option("--by-type", help="Accuracy by answer type and question type.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a page with the maps side by side.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the page, if not this study's.")
    ] = None,
) -> None:
    """Put runs in one table with the baselines, and test each against the first."""
    from hvna.analysis.compare import Comparison, compare, compare_by_type
    from hvna.analysis.conditions import parse_labels
    from hvna.analysis.runs import load_results
    from hvna.metrics import ACCURACY, MAIN_METRICS
    from hvna.pipeline.settings import study_images
    from hvna.report.compare import describe_comparison, explaining_lack

    with exit_on_error():
        comparison = Comparison(list(map(load_results, runs)), parse_labels(label or [], runs))
        usual = MAIN_METRICS if comparison.has_gaze else (ACCURACY,)
        metrics = usual if names is None else comparison.metrics_named(names.split(","))
        with explaining_lack(comparison, metrics):
            table = compare_by_type(comparison) if by_type else compare(comparison, metrics)
        print(describe_comparison(comparison, table, metrics, form))
        if report:
            from hvna.report.page.compare_page import write_compare_page

            tables = [compare(comparison, metrics), table] if by_type else [table]
            images = images or study_images(comparison.runs[0].info.study)
            write_compare_page(comparison, tables, metrics, report, images)
            _name_page(report)


@app.command()
def effect(runs: Runs, form: TableFormat = "text", names: MetricNames = None) -> None:
    """Say what supervision did to attention and accuracy, over seeds and against controls."""
    from hvna.analysis.compare import Comparison
    from hvna.analysis.effect import DEFAULT_METRICS
    from hvna.analysis.runs import load_results
    from hvna.report.effect import describe_effects

    with exit_on_error():
        comparison = Comparison(list(map(load_results, runs)))
        metrics = DEFAULT_METRICS if names is None else comparison.metrics_named(names.split(","))
        print(describe_effects(comparison, form, metrics))


@app.command()
def supervision(
    overrides: Overrides = None,
    seeds: Annotated[str, typer.Option(metavar='"1 2 3"', help="Training seeds.")] = "1 2 3",
    name: Annotated[
        str, typer.Option(help="Starts the experiments' names; else study, model and features do.")
    ] = "",
    controls: Annotated[
        str,
        typer.Option(metavar="A,B", help="Of centre, shuffled, edges, other_question and weight0."),
    ] = "",
    replace: Replace = False,
) -> None:
    """Run every supervision condition and control for each seed, then `hvna effect`."""
    from hvna.pipeline.experiments import run_supervision

    with exit_on_error():
        effect(run_supervision(overrides or [], seeds, name, replace, controls))


@app.command()
def thesis(
    studies: Annotated[list[str], typer.Argument(metavar="STUDY...")],
    overrides: Overrides = None,
    replace: Replace = False,
) -> None:
    """Run the rows of the MCAN thesis's tables 4.1 and 4.2, then `hvna compare`."""
    from hvna.metrics import ACCURACY, MAIN_METRICS
    from hvna.pipeline.experiments import run_thesis

    with exit_on_error():
        for names in run_thesis(studies, overrides or [], replace):
            compare(names, names=",".join(one.name for one in (ACCURACY, *MAIN_METRICS)))
