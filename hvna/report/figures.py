"""A run's figures, sized for one column of a paper unless they are wider."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hvna.metrics import INFORMATION_GAIN, Metric
from hvna.report.drawing import BASELINE, HEAT, HUMAN, MODEL, SERIES
from hvna.report.score_table import row_of, sections, shown_metrics

_COLUMN, _PAGE = 3.5, 7.0  # inches
_COLOURS = {"model": MODEL, "human": HUMAN, "baseline": BASELINE}
_MARKERS = {"model": "o", "human": "D", "baseline": "s"}


def role_of(block: str) -> str:
    if block in ("image", "text") or block.endswith("_model"):
        return "model"
    return "human" if block == "ceiling" or block.endswith("_human") else "baseline"


def _point(
    axis: Axes, row: Any, place: float, colour: str, marker: str = "o", label: str = ""
) -> None:
    axis.plot([row["low"], row["high"]], [place, place], color=colour, linewidth=1.4)
    axis.plot(row["mean"], place, marker, color=colour, markersize=4, label=label or None)


def _name_rows(axis: Axes, labels: Sequence[str]) -> None:
    axis.set_yticks(
        range(len(labels)),
        [textwrap.shorten(one, 34, placeholder="…") if " " in one else one[:34] for one in labels],
    )
    axis.set_ylim(len(labels) - 0.4, -0.6)
    axis.tick_params(axis="y", length=0)
    axis.grid(axis="x", color="#E5E7EB", linewidth=0.6)
    axis.spines["left"].set_visible(False)


def scores(summary: pd.DataFrame, is_fitted: bool = False) -> Figure:
    """Each block's main metrics with their intervals, in sections of like with like."""
    rows: list[tuple[str, str | None]] = []
    for title, blocks in sections(is_fitted).items():
        if present := [(label, block) for block, label in blocks.items() if block in summary.index]:
            rows += [(title, None), *present]
    figure = Figure((_PAGE, 0.85 + 0.19 * len(rows)))
    metrics = shown_metrics(summary)
    widths = [1 + (metric == INFORMATION_GAIN) for metric in metrics]
    axes = figure.subplots(1, len(metrics), sharey=True, width_ratios=widths)
    for axis, metric in zip(axes, metrics, strict=True):
        for place, (_, block) in enumerate(rows):
            if block and (row := row_of(summary, block, metric)) is not None:
                role = role_of(block)
                _point(axis, row, place, _COLOURS[role], _MARKERS[role])
        _name_rows(axis, [label for label, _ in rows])
        title = textwrap.fill(f"{metric.heading} {'↑' if metric.higher_is_better else '↓'}", 17)
        axis.set(xlabel=title, facecolor="#F5F6F8")
        axis.locator_params("x", nbins=4 if metric == INFORMATION_GAIN else 2)
        axis.xaxis.set_major_formatter("{x:g}")
        axis.tick_params(axis="x", labelsize=6.5)
        axis.margins(x=0.1)
    for text, (_, block) in zip(figure.axes[0].get_yticklabels(), rows, strict=True):
        text.set(fontfamily="DejaVu Sans", fontweight="normal" if block else "bold")
    return figure


def distribution(table: pd.DataFrame, metric: Metric) -> Figure:
    figure = Figure((_COLUMN, 2.4))
    baseline, label = ("edges", "the image's edges")
    if f"edges_{metric.name}" not in table:
        baseline, label = "centre", "centre baseline"
    ours, theirs = (table[name].dropna() for name in (metric.name, f"{baseline}_{metric.name}"))
    axis, bins = figure.subplots(), np.histogram_bin_edges([*ours, *theirs], 30).tolist()
    axis.hist(ours, bins, color=MODEL, alpha=0.8, label="model")
    axis.hist(theirs, bins, histtype="step", color="black", label=label)
    axis.set(xlabel=metric.heading, ylabel="questions")
    axis.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def overlap(summary: pd.DataFrame) -> Figure:
    figure = Figure((_COLUMN, 2.4))
    axis = figure.subplots()
    for block, label in (("image", "model"), ("centre", "centre baseline")):
        rows = pd.DataFrame(summary.loc[block]).filter(regex="^iou_", axis=0)
        thresholds, role = rows.index.str.removeprefix("iou_").astype(float) / 100, role_of(block)
        axis.plot(
            thresholds,
            rows["mean"],
            marker=_MARKERS[role],
            markersize=4,
            color=_COLOURS[role],
            label=label,
        )
        axis.fill_between(
            thresholds, rows["low"], rows["high"], color=_COLOURS[role], alpha=0.2, linewidth=0
        )
    axis.set(
        xlabel="threshold, as a share of each map's maximum",
        ylabel="IoU",
        ylim=0,
        xticks=thresholds,
    )
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def curve(curves: pd.DataFrame, column: str, label: str) -> Figure:
    figure = Figure((_COLUMN, 2.2))
    axis = figure.subplots()
    axis.plot(curves["epoch"], curves[column], "o-", markersize=3, color=MODEL)
    axis.set(xlabel="epoch", ylabel=label)
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def bars(percent: dict[str, float]) -> Figure:
    figure = Figure((_COLUMN, 0.8 + 0.2 * len(percent)))
    axis = figure.subplots()
    axis.bar_label(
        axis.barh(range(len(percent)), list(percent.values()), 0.7, color=MODEL),
        fmt="%.1f",
        padding=2,
        fontsize=7,
    )
    _name_rows(axis, list(percent))
    axis.set(xlabel="accuracy, %", xlim=(0, 118), xticks=range(0, 101, 25), axisbelow=True)
    return figure


def intervals(
    series: dict[str, pd.DataFrame], label: str, colours: Sequence[str] = SERIES
) -> Figure:
    """Each frame has a `mean`, `low` and `high` by row name."""
    names = list(dict.fromkeys(name for frame in series.values() for name in frame.index))
    figure = Figure((_COLUMN, 0.9 + (0.1 + 0.1 * len(series)) * len(names)))
    axis = figure.subplots()
    for number, (title, frame) in enumerate(series.items()):
        shift = 0.6 * ((number + 0.5) / len(series) - 0.5)
        for at, (name, row) in enumerate(frame.iterrows()):
            style = colours[number % len(colours)], "osD^vP*"[number % 7]
            _point(axis, row, names.index(name) + shift, *style, label=title * (at == 0))
    _name_rows(axis, names)
    axis.set_xlabel(label)
    axis.locator_params("x", nbins=5)  # ticks that followed the layout could end up cut off
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=2)
    return figure


def sweep(table: pd.DataFrame) -> Figure:
    """The reporting half's gain by layer and head, for each source. The chosen place has a ring."""
    places = table["head"].str.extract(r"(?P<source>\w+), layer (?P<layer>\w+), head (?P<of>\w+)")
    table = table.join(places)
    by_source = table["of"].nunique() == 1  # then one panel has a column per source
    panels = (
        {"": table.assign(of=table["source"])}
        if by_source
        else dict(list(table.groupby("source", sort=False)))
    )
    figure = Figure((_COLUMN, 1.5 + 0.16 * table["layer"].nunique()))
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axis, (source, rows) in zip(axes, panels.items(), strict=True):
        layers, heads = rows["layer"].unique(), rows["of"].unique()
        grid = rows.pivot(index="layer", columns="of")
        drawn = axis.imshow(
            grid["mean"].loc[layers, heads].astype(float),
            HEAT,
            aspect="auto",
            vmin=table["mean"].min(),
            vmax=table["mean"].max(),
        )
        down, across = np.nonzero(grid["chosen"].loc[layers, heads].to_numpy(bool))
        axis.scatter(across, down, facecolors="white", edgecolors="black")
        axis.set_xticks(range(len(heads)), heads)
        axis.set_yticks(range(len(layers)), layers)
        axis.set(title=source, xlabel="source" if by_source else "head")
    axes[0].set_ylabel("layer")
    figure.colorbar(drawn, ax=axes, label=INFORMATION_GAIN.heading)
    return figure
