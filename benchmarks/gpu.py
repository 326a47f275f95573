"""`python -m benchmarks.gpu`: check the GPU's results against the CPU's, then time it. No DVC."""

import sys
from copy import deepcopy

import torch
import typer

from benchmarks.mcan import BATCH, CPU, RECIPE, Workload, measure, small_mcan
from hvna.compute import configure, pick_device
from hvna.config import ComputeSettings
from hvna.training.datasets import Targets
from hvna.training.trainer import Trainer

# Each way of running, and the relative error that it may have against float32 on the CPU.
_WAYS = {
    "float32": (ComputeSettings(), 1e-3),
    "float32, graphs": (ComputeSettings(prefetch=True, graphs=True), 1e-3),
    "bf16": (ComputeSettings(bf16=True), 1e-1),
    "bf16, graphs": (ComputeSettings(bf16=True, prefetch=True, graphs=True), 1e-1),
    "bf16, compile": (ComputeSettings(bf16=True, compile=True), 1e-1),
}


def few_steps(model: torch.nn.Module, device: torch.device) -> list[torch.Tensor]:
    """With no dropout: each step's losses, and Adam's weighted sum of all their gradients.

    The batches differ, so a graph must follow its inputs. In the last step the host may not wait.
    """
    model = deepcopy(model).to(device).eval()
    model.get_submodule("lstm").train()  # cuDNN has no backward pass otherwise
    trainer, losses = Trainer(model, RECIPE), []
    for step, work in enumerate([Workload(seed, device) for seed in (0, 0, 1, 2, 3, 3, 0)]):
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("error" if step == 6 else "default")
        losses.append(trainer.step(work.batch(), Targets(work.scores), 1e-6, BATCH))
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("default")
    gradients = [state["exp_avg"].ravel() for state in trainer.optimiser.state.values()]
    return [torch.stack(losses).cpu(), torch.cat(gradients).cpu()]


def main(device: str = "cuda", steps: int = 30, runs: int = 3) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("error: torch finds no GPU.")
    model, place, failed = small_mcan(), torch.device(device), False
    pick_device()  # which turns TF32 off
    expected = few_steps(model, CPU)
    for name, (options, allowed) in _WAYS.items():
        configure(options)
        pairs = zip(few_steps(model, place), expected, strict=True)
        errors = [float((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs]
        failed |= not all(error <= allowed for error in errors)
        print(
            "{}: errors of {:.1e} in losses, {:.1e} in gradients".format(name, *errors), flush=True
        )
        for task, (baseline, ours) in measure(0, runs, place, steps).items() if runs else ():
            print(f"  {task}: {ours:,.0f} questions/s, {ours / baseline:.2f}x the baseline")
    sys.exit("error: the results differ from the CPU's." if failed else 0)


if __name__ == "__main__":
    typer.run(main)
