"""`python -m benchmarks.gpu`: check the GPU's results against the CPU's, then time it. No DVC."""

import sys
from copy import deepcopy

import torch
import typer

from benchmarks.mcan import BATCH, CPU, RECIPE, Workload, measure, small_mcan
from hvna.compute import configure
from hvna.config import ComputeSettings
from hvna.training.datasets import Targets
from hvna.training.trainer import Trainer

# Each way of running, and the relative error that it may have against float32 on the CPU.
_WAYS = {
    "float32": (ComputeSettings(), 1e-2),
    "bf16, prefetch": (ComputeSettings(bf16=True, prefetch=True), 1e-1),
    "bf16, prefetch, compile": (ComputeSettings(bf16=True, prefetch=True, compile=True), 1e-1),
}


def step_once(model: torch.nn.Module, device: torch.device) -> list[torch.Tensor]:
    """The losses and all gradients of one step with no dropout, in which the host may not wait."""
    work, model = Workload(0, device), deepcopy(model).to(device).eval()
    model.get_submodule("lstm").train()  # cuDNN has no backward pass otherwise
    trainer = Trainer(model, RECIPE)
    for mode in ("default", "error"):  # the first step may wait, while it compiles
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode(mode)
        losses = trainer.step(work.batch(), Targets(work.scores), 0.0, BATCH)
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("default")
    gradients = [weight.grad.ravel() for weight in model.parameters() if weight.grad is not None]
    return [losses.cpu(), torch.cat(gradients).cpu()]


def main(device: str = "cuda", steps: int = 30, runs: int = 3) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("error: torch finds no GPU.")
    model, place, failed = small_mcan(), torch.device(device), False
    expected = step_once(model, CPU)
    for name, (options, allowed) in _WAYS.items():
        configure(options)
        pairs = zip(step_once(model, place), expected, strict=True)
        error = max(float((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs)
        failed |= not error <= allowed
        print(f"{name}: relative error {error:.1e}, of {allowed:.0e} allowed", flush=True)
        for task, (baseline, ours) in measure(0, runs, place, steps).items() if runs else ():
            print(f"  {task}: {ours:,.0f} questions/s, {ours / baseline:.2f}x the baseline")
    sys.exit("error: the results differ from the CPU's." if failed else 0)


if __name__ == "__main__":
    typer.run(main)
