"""Training steps as CUDA graphs.

A step of MCAN launches many small kernels. A graph launches them all at once, but only for one
shape of batch, so batches are filled to a few shapes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from hvna.models.packed import Batch, Ragged, fill_rows
from hvna.training.datasets import Targets

Step = Callable[[Batch, Targets, int], Tensor]

_MOST_GRAPHS = 64


def fill(batch: Batch, targets: Targets) -> tuple[Batch, Targets]:
    """The losses and gradients stay as they are."""
    batch = batch.filled()
    tokens, words = (
        None if target is None else fill_rows(target, layout.rows)
        for target, layout in ((targets.tokens, batch.tokens), (targets.words, batch.words))
    )
    return batch, replace(targets, tokens=tokens, words=words)


def tensors_in(value: Any, path: str = "") -> Iterator[tuple[str, Tensor]]:
    """All that a step reads from the device, each under a name."""
    if isinstance(value, Tensor):
        yield path, value
    value = vars(value) if isinstance(value, Batch | Ragged | Targets) else value
    if isinstance(value, dict | list | tuple):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_in(part, f"{path}/{name}")


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    losses: Tensor


class GraphedStep:
    """A shape's first batch runs as usual, which prepares its kernels. Its second is recorded."""

    def __init__(self, step: Step) -> None:
        self._step, self._pool = step, torch.cuda.graph_pool_handle()
        self._seen: set[object] = set()
        self._graphs: dict[object, _Graph] = {}

    def __call__(self, batch: Batch, targets: Targets, whole: int) -> Tensor:
        batch, targets = fill(batch, targets)
        inputs = dict(tensors_in([batch, targets]))
        shape = (
            whole,
            targets.attention_weight,
            *((name, one.shape) for name, one in inputs.items()),
        )
        if shape not in self._graphs:
            if shape not in self._seen or len(self._graphs) == _MOST_GRAPHS:
                self._seen.add(shape)
                return self._step(batch, targets, whole)
            # The thread that prepares the next batch goes on using the GPU meanwhile.
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
                losses = self._step(batch, targets, whole)
            self._graphs[shape] = _Graph(graph, list(inputs.values()), losses)
        recorded = self._graphs[shape]
        for kept, given in zip(recorded.inputs, inputs.values(), strict=True):
            kept.copy_(given)
        recorded.graph.replay()
        return recorded.losses.clone()
