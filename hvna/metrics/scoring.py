"""A run's scores: each question's, their means, and the centre baseline beside them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.core.errors import InputError
from hvna.maps.store import Maps
from hvna.metrics.maps import auc, jsd, rho

METRICS = {"auc": auc, "rho": rho, "jsd": jsd}
_CENTRE_SIGMA = 0.25  # of each side
_DECIMALS = 6


def centre_map(size: int) -> NDArray[np.float64]:
    """[S, S]: a Gaussian that knows neither image nor question, taken at the cell centres."""
    offsets = (np.arange(size) + 0.5 - size / 2) / size
    profile = np.exp(-0.5 * (offsets / _CENTRE_SIGMA) ** 2)
    return np.outer(profile, profile)


def score_maps(machine: Maps, human: Maps) -> pd.DataFrame:
    """One row per machine map. The baseline has a score only where the model has one."""
    gaze = human.select(machine.question_ids)
    centre = np.broadcast_to(centre_map(gaze.shape[1]), gaze.shape)
    scores = pd.DataFrame({"question_id": machine.question_ids})
    for name, metric in METRICS.items():
        scores[name] = metric(machine.values, gaze)
    for name, metric in METRICS.items():
        scores[f"centre_{name}"] = np.where(scores[name].isna(), np.nan, metric(centre, gaze))
    return scores


def summarise(scores: pd.DataFrame) -> dict[str, Any]:
    """The `image` and `centre` blocks of metrics.json."""
    scored = scores[scores[list(METRICS)].notna().any(axis=1)]
    if scored.empty:
        raise InputError(
            f"none of the {len(scores):,} questions can be scored: for each, the machine's or the "
            "human map is empty. Check the maps."
        )
    summary = {}
    for block, prefix in (("image", ""), ("centre", "centre_")):
        means = {name: scored[prefix + name].mean() for name in METRICS}
        summary[block] = {name: rounded(mean) for name, mean in means.items() if np.isfinite(mean)}
        summary[block]["questions"] = len(scored)
    summary["image"]["undefined"] = len(scores) - len(scored)
    for name in METRICS:
        if constant := int(scored[name].isna().sum()):
            summary["image"][f"undefined_{name}"] = constant
    return summary


def rounded(value: float) -> float:
    return round(float(value), _DECIMALS)
