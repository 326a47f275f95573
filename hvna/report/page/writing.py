"""Putting a page and its figures in a folder."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from hvna.io import write_text
from hvna.report.drawing import save_figure
from hvna.report.page.gallery import data_url

_SUFFIXES = ("png", "pdf")


@dataclass
class Page:
    folder: Path
    simulated: bool
    figures: dict[str, list[dict[str, str]]] = field(default_factory=dict)  # by section

    def add(
        self, section: str | None, name: str, figure: Figure, caption: str = "", gaze: bool = True
    ) -> None:
        """Save a figure and show it in a `section`. One that shows `gaze` says if simulated."""
        if self.simulated and gaze:
            figure.supxlabel("Simulated gaze", x=0.99, ha="right", fontsize=7)
        for suffix in _SUFFIXES:
            save_figure(figure, self.folder / f"figures/{name}.{suffix}")
            figure.set_layout_engine("none")  # it is laid out now, which is half of the time
        if section:
            figure.savefig(
                svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None}
            )
            shown = {"name": name, "caption": caption, "url": data_url(svg.getvalue(), "svg+xml")}
            self.figures.setdefault(section, []).append(shown)

    def write(self, template: str, **content: Any) -> None:
        templates = Environment(
            loader=PackageLoader("hvna.report.page"),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        html = templates.get_template(template).render(
            simulated=self.simulated, figures=self.figures, **content
        )
        write_text(self.folder / "index.html", html)
