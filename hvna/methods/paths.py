"""The methods that follow attention through every layer: rollout, flow and relevance.

Each gives a weight to each of the N tokens of an `AttentionGraph`. Attention among a pretrained
model's image tokens is not in the graph: they count as inputs, like a detector's regions.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from torch import Tensor

from hvna.methods.settings import ExtractSettings
from hvna.methods.weights import TokenWeights, normalised
from hvna.models.base import (
    AttentionGraph,
    AttentionPaths,
    ModelOutput,
    Sample,
    Unit,
    VQAModel,
    spans_of,
)

_WHOLE_FLOW = 2**29  # SciPy's capacities are whole numbers


def rollout(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """Abnar and Zuidema (2020): back through the layers, half by each residual path."""
    paths = _paths_of(output)
    return _each(roll_out, paths, [one.detach() for one in paths.tensors], len(samples))


def flow(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """Abnar and Zuidema (2020): the most that can flow from the answer to each token."""
    paths = _paths_of(output)
    return _each(flows, paths, [one.detach() for one in paths.tensors], len(samples))


def relevance(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """Chefer, Gur and Wolf (2021): attention times its gradient, gathered through the layers."""
    paths = _paths_of(output)
    pairs = zip(paths.tensors, output.gradients_of(paths.tensors), strict=True)
    products = [(weights.detach() * slopes).relu() for weights, slopes in pairs]
    return _each(relevances, paths, products, len(samples))


def _each(
    measure: Callable[[AttentionGraph], Tensor],
    paths: AttentionPaths,
    tensors: Sequence[Tensor],
    count: int,
) -> TokenWeights:
    """`measure` gets graphs whose units are means over their heads: [queries, keys]."""
    weights: TokenWeights = []
    for row in range(count):
        graph = paths.graph(tensors, row)
        layers = [
            [replace(unit, weights=unit.weights.float().mean(0).cpu()) for unit in layer]
            for layer in graph.layers
        ]
        found = measure(replace(graph, layers=layers))
        weights.append((found[list(graph.image)], found[list(graph.words)]))
    return weights


def _units(graph: AttentionGraph) -> Iterator[Unit]:
    return (unit for layer in graph.layers for unit in layer)


def _size(graph: AttentionGraph) -> int:
    return max(max(unit.queries.stop, unit.keys.stop) for unit in _units(graph))


def _at(tokens: range) -> slice:
    return slice(tokens.start, tokens.stop)


def _share_read(unit: Unit) -> float:
    return 0.5 if unit.is_residual else 1.0


def roll_out(graph: AttentionGraph) -> Tensor:
    shares = torch.zeros(_size(graph), dtype=torch.float64)
    shares[list(graph.answer)] = 1
    for layer in reversed(graph.layers):
        after = shares.clone()
        for unit in layer:
            shares[_at(unit.queries)] = (1 - _share_read(unit)) * after[_at(unit.queries)]
        for unit in layer:
            moved = _share_read(unit) * after[_at(unit.queries)]
            shares[_at(unit.keys)] += moved @ unit.weights.double()
    return normalised(shares)


def flows(graph: AttentionGraph) -> Tensor:
    """A network has a node for each token's input, and another whenever a unit updates it."""
    size = _size(graph)
    latest, nodes = np.arange(size), size
    edges: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = []  # from, to and capacity
    for layer in graph.layers:
        before = latest.copy()
        for queries, unit in {unit.queries: unit for unit in layer}.items():
            latest[_at(queries)] = nodes + np.arange(len(queries))
            nodes += len(queries)
            edges.append((latest[_at(queries)].copy(), before[_at(queries)], 1 - _share_read(unit)))
        for unit in layer:
            capacities = _share_read(unit) * unit.weights.numpy()
            edges.append(
                (latest[_at(unit.queries), None].copy(), before[_at(unit.keys)], capacities)
            )
    source, sink = nodes, nodes + 1
    edges.append((np.array(source), latest[list(graph.answer)], 1 / len(graph.answer)))
    parts = zip(*(np.broadcast_arrays(*edge) for edge in edges), strict=True)
    starts, ends, amounts = (np.concatenate(part, None) for part in parts)
    whole = np.rint(amounts * np.float64(_WHOLE_FLOW)).astype(np.int32)
    network: Any = csr_array((whole, (starts, ends)), (sink + 1, sink + 1))

    # Nothing flows on from an input, so each in turn is the sink and the others are left out.
    to_inputs, inner = network[size:, :size].toarray(), network[size:, size:].tolil()
    readers = np.flatnonzero(to_inputs.any(1))
    inner[readers, sink - size] = 1
    inner = inner.tocsr()
    to_sink, found = inner.indices == sink - size, torch.zeros(size, dtype=torch.float64)
    for token in (*graph.image, *graph.words):
        inner.data[to_sink] = to_inputs[readers, token]
        found[token] = maximum_flow(inner, source - size, sink - size).flow_value / _WHOLE_FLOW
    return found


def relevances(graph: AttentionGraph) -> Tensor:
    """The paper's rules 6 to 11, on one matrix of how much each token holds of each input."""
    held = torch.eye(_size(graph))
    for layer in graph.layers:
        additions = [(unit, _added_relevance(unit, held)) for unit in layer]
        for unit, addition in additions:
            held[_at(unit.queries)] += addition
    answer = list(graph.answer)
    held[answer, answer] -= 1  # an answer's token is not its own evidence
    return held[answer].sum(0).clamp(min=0)


def _added_relevance(unit: Unit, held: Tensor) -> Tensor:
    queries, keys = _at(unit.queries), _at(unit.keys)
    added = unit.weights @ held[keys]
    if unit.queries[0] not in unit.keys:  # cross-attention
        ours, theirs = (_balanced(held[span, span]) for span in (queries, keys))
        added[:, keys] = ours.T @ unit.weights @ theirs
    return added


def _balanced(within: Tensor) -> Tensor:
    """So that a token itself weighs as much as all that it has gathered."""
    itself = torch.eye(len(within))
    return itself + normalised((within - itself).clamp(min=0))


def _paths_of(output: ModelOutput) -> AttentionPaths:
    """A model that gives `token_to_token` is taken to be built as MCAN is."""
    if output.paths is not None:
        return output.paths
    assert output.words is not None
    reductions, kinds = (output.image, output.words), ("word_self", "image_self", "guided")
    matrices = [one for kind in kinds for layer in output.token_to_token[kind] for one in layer]
    count, depth = len(output.image.pooled), len(output.token_to_token["word_self"])

    def graph(tensors: Sequence[Tensor], row: int) -> AttentionGraph:
        own = tensors[2:][row::count]
        of_image, of_words = (
            one.pool([tensors[at]])[row][0, :, None] for at, one in enumerate(reductions)
        )
        image, words, answer = spans_of(of_image.shape[2], of_words.shape[2], 1)
        layers = [[Unit(words, words, weights)] for weights in own[:depth]]
        deep = (len(own) - depth) // 2
        for within, guided in zip(own[depth : depth + deep], own[depth + deep :], strict=True):
            layers += [[Unit(image, image, within)], [Unit(image, words, guided)]]
        layers.append([Unit(answer, image, of_image, False), Unit(answer, words, of_words, False)])
        return AttentionGraph(layers, image, words, answer)

    return AttentionPaths([*(one.layers[-1] for one in reductions), *matrices], graph)
