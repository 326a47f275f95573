"""The `hvna` command. Each subcommand imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from hvna.core.errors import exit_on_error

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Does a visual question answering model look where people look?"""


@app.command()
def score(
    machine: Annotated[
        Path, typer.Option(metavar="DIR", help="Maps named <question id>.png or .npy.")
    ],
    human: Annotated[Path, typer.Option(help="A folder of such maps, or a table of fixations.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For fixations: the images.")
    ] = None,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For fixations: each question's image.")
    ] = None,
    blur: Annotated[
        float, typer.Option(metavar="PIXELS", help="For fixations: the Gaussian's sigma.")
    ] = 30,
    size: Annotated[int, typer.Option(min=2, max=1024, help="Cells a side when scoring.")] = 14,
) -> None:
    """Score any model's maps against gaze, beside the centre baseline."""
    from hvna.report.external import score_folder

    if not 0 < blur < float("inf"):
        raise typer.BadParameter("must be a number above 0.", param_hint="--blur")
    with exit_on_error():
        score_folder(machine, human, out, images, questions, blur, size)
