"""`python -m benchmarks [--json]`: our speed as ratios to the baselines, measured in one run."""

import json
from typing import Annotated

import typer

from benchmarks import mcan, scoring


def main(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    seed: Annotated[int, typer.Option(help="Draws other inputs.")] = 0,
    runs: Annotated[int, typer.Option(min=1, help="Timed runs of each side.")] = 3,
) -> None:
    rates = scoring.measure(seed, runs) | mcan.measure(seed, runs) | mcan.measure_shards(seed, runs)
    ratios = {name: round(ours / baseline, 2) for name, (baseline, ours) in rates.items()}
    if as_json:
        per_second = {
            name: {"baseline": round(baseline, 1), "hvna": round(ours, 1)}
            for name, (baseline, ours) in rates.items()
        }
        print(json.dumps({**ratios, "questions_per_second": per_second}, indent=2))
        return
    print(f"{'questions/s':20}{'baseline':>10}{'hvna':>10}{'ratio':>9}")
    for name, (baseline, ours) in rates.items():
        print(f"{name:20}{baseline:10.1f}{ours:10.1f}{ratios[name]:8.2f}x")


if __name__ == "__main__":
    typer.run(main)
