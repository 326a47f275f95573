"""What MCAN and SAN share: batches with no padding, and the layers that work on them.

Linear layers see only the real tokens, packed end to end. Attention needs rectangles, so for it
alone the sequences are padded, in groups of similar length.

Dimensions: B questions; W words, R regions and C cells in the whole batch; T = R + C image tokens;
F the size of a feature; H heads.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from hvna.compute import to_device
from hvna.data.features.settings import FeatureKind
from hvna.data.features.store import Tokens
from hvna.models.base import AttentionLayers

Ints = NDArray[np.int64]

_GROUP_STEP = 16  # tokens: a sequence is never padded by this many
_NEVER = -1e30  # a score that gets no weight; filler's share of a loss would be NaN with -inf
_TOKEN_STEPS, _WORD_STEPS = (32, 256), (16, 128)  # of a filled batch's L and T


def group_by_length(lengths: Ints) -> list[Ints]:
    """The batch's rows, in groups of similar length."""
    bands = (lengths - 1) // _GROUP_STEP
    return [np.flatnonzero(bands == band) for band in np.unique(bands)]


def spans(starts: Ints, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each pair, end to end."""
    shifts: Ints = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return shifts + np.arange(len(shifts))


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def fill_rows(packed: Tensor, rows: int) -> Tensor:
    """With zeros after its own rows."""
    return F.pad(packed, (0, 0) * (packed.ndim - 1) + (0, rows - len(packed)))


class Ragged:
    """Moves tokens between the packed layout [T, ...] and one [b, L, ...] rectangle per group.

    With `steps`, L and T are rounded up to multiples of those two. The rows after the real tokens
    are then filler, which lies in the rectangle's padding.
    """

    def __init__(
        self,
        lengths: Ints,
        groups: list[Ints],
        device: torch.device,
        steps: tuple[int, int] | None = None,
    ) -> None:
        self.lengths, self.is_filled = lengths, steps is not None
        of_length, of_rows = steps or (1, 1)
        self._shapes = [
            (len(rows), _round_up(int(lengths[rows].max()), of_length)) for rows in groups
        ]
        self._sizes = [count * longest for count, longest in self._shapes]
        order = np.concatenate(groups)
        padded_lengths = np.repeat([longest for _, longest in self._shapes], list(map(len, groups)))
        self.place = np.argsort(order)  # [B]: each sequence's place among the grouped ones
        starts = (padded_lengths.cumsum() - padded_lengths)[self.place]
        masks = [  # [b, L] per group, true at real tokens
            np.arange(longest) < lengths[rows, None]
            for rows, (_, longest) in zip(groups, self._shapes, strict=True)
        ]
        slots, padding = spans(starts, lengths), np.flatnonzero(~np.concatenate(masks, None))
        slots = np.append(slots, padding[: _round_up(len(slots), of_rows) - len(slots)])
        self.rows = len(slots)  # T
        self._place, self._slots = to_device(self.place, device), to_device(slots, device)
        self._owners = to_device(order.repeat(padded_lengths)[slots], device)  # [T]
        self._already_rectangular = len(groups) == 1 and not len(padding) and not steps
        self.masks = [to_device(mask, device) for mask in masks]

    def pad(self, packed: Tensor) -> list[Tensor]:
        if not self._already_rectangular:
            zeros = packed.new_zeros(sum(self._sizes), *packed.shape[1:])
            packed = zeros.index_copy_(0, self._slots, packed)
        parts = packed.split(self._sizes) if len(self._sizes) > 1 else (packed,)
        return [part.unflatten(0, shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def unpad(self, rectangles: Sequence[Tensor]) -> Tensor:
        rows = [rectangle.flatten(0, 1) for rectangle in rectangles]
        padded = torch.cat(rows) if len(rows) > 1 else rows[0]
        return padded if self._already_rectangular else padded.index_select(0, self._slots)

    def log_softmax(self, scores: Tensor) -> Tensor:
        """[T] to [T], within each sequence."""
        masked = zip(self.pad(scores), self.masks, strict=True)
        return self.unpad([part.where(real, _NEVER).log_softmax(1) for part, real in masked])

    def pool(self, weights: Tensor, states: Tensor) -> Tensor:
        """[B, D]: each sequence's sum of `states` [T, D] under `weights` [T]."""
        parts = zip(self.pad(weights), self.pad(states), strict=True)
        return self._ungroup([(weight[:, None] @ part)[:, 0] for weight, part in parts])

    def sum(self, values: Tensor) -> Tensor:
        """[T] to [B]."""
        parts = zip(self.pad(values), self.masks, strict=True)
        return self._ungroup([(part * real).sum(1) for part, real in parts])

    def spread(self, per_sequence: Tensor) -> Tensor:
        """[B, ...] to [T, ...]: each token gets its sequence's."""
        return per_sequence.index_select(0, self._owners)

    def _ungroup(self, per_group: list[Tensor]) -> Tensor:
        """One [b, ...] tensor per group, back to [B, ...] in the batch's order."""
        return torch.cat(per_group).index_select(0, self._place)


class Batch:
    """Each question's image tokens are its regions, then its cells."""

    def __init__(
        self,
        word_ids: Sequence[Sequence[int]],
        tokens: dict[FeatureKind, Tokens],
        device: torch.device,
    ) -> None:
        self.word_ids = to_device(np.fromiter(chain(*word_ids), np.int64), device)  # [W]
        self.features = {  # [R, F] and [C, F]
            kind: to_device(part.features, device).float() for kind, part in tokens.items()
        }
        none = Tokens(np.empty((0, 0)), np.empty((0, 4)), np.zeros(len(word_ids), np.int64))
        regions, cells = tokens.get("region", none), tokens.get("grid", none)
        self.region_boxes = to_device(regions.boxes.astype(np.float32), device)  # [R, 4]

        counts = regions.counts + cells.counts
        starts = counts.cumsum() - counts
        slots = [spans(starts, regions.counts), spans(starts + regions.counts, cells.counts)]
        order = np.argsort(np.concatenate(slots))
        self._token_order = to_device(order, device)  # [T], into all regions then all cells

        # Padding costs a GPU less than the launches for several groups would.
        groups = group_by_length(counts) if device.type == "cpu" else [np.arange(len(counts))]
        self.tokens = Ragged(counts, groups, device)
        self.words = Ragged(np.array([len(ids) for ids in word_ids]), groups, device)
        # Human-like attention for MCAN's self-attention, on any scale.
        self.token_prior: Tensor | None = None  # [T]
        self.word_prior: Tensor | None = None  # [W]

    def filled(self) -> Self:
        """The same questions, with filler that rounds its sizes up to one of a few shapes."""
        filled, device = copy(self), self.word_ids.device
        everyone = [np.arange(len(self.tokens.lengths))]
        filled.tokens = Ragged(self.tokens.lengths, everyone, device, _TOKEN_STEPS)
        filled.words = Ragged(self.words.lengths, everyone, device, _WORD_STEPS)
        rows, regions, order = filled.tokens.rows, len(self.region_boxes), self._token_order
        filled.word_ids = fill_rows(self.word_ids, filled.words.rows)
        filled.features = {kind: fill_rows(part, rows) for kind, part in self.features.items()}
        filled.region_boxes = fill_rows(self.region_boxes, rows)
        filled._token_order = fill_rows(order.where(order < regions, order + rows - regions), rows)
        if self.token_prior is not None and self.word_prior is not None:
            filled.token_prior = fill_rows(self.token_prior, rows)
            filled.word_prior = fill_rows(self.word_prior, filled.words.rows)
        return filled

    def join(self, per_kind: dict[FeatureKind, Tensor]) -> Tensor:
        """[R, D] and [C, D] to [T, D]."""
        parts = [per_kind[kind] for kind in ("region", "grid") if kind in per_kind]
        return torch.cat(parts).index_select(0, self._token_order) if parts[1:] else parts[0]


@dataclass(frozen=True)
class Weights:
    """Attention that sums to 1 for each question."""

    values: Tensor
    logs: Tensor  # finite also where `values` underflow to 0

    @classmethod
    def of(cls, scores: Tensor, layout: Ragged) -> Self:
        logs = layout.log_softmax(scores)
        return cls(logs.exp(), logs)


def attention_layers(layers: Sequence[Weights], layout: Ragged) -> AttentionLayers:
    """Of a network whose layers have one head and one query."""

    def pool(packed: Sequence[Tensor]) -> Sequence[Tensor]:
        return torch.split(torch.stack(list(packed))[:, None].cpu(), layout.lengths.tolist(), 2)

    return AttentionLayers([layer.values for layer in layers], pool, layers[-1].logs)


class Dropout(nn.Dropout):
    """On the CPU, torch spends a quarter of a training step on drawing one number per element.

    NumPy draws faster, and a quarter of a 64-bit draw gives the same rate to within 1 / 65,536.
    """

    def draws_here(self, input: Tensor) -> bool:
        return self.training and self.p > 0 and input.is_cpu and not torch.compiler.is_compiling()

    def forward(self, input: Tensor) -> Tensor:
        if not self.draws_here(input):
            return super().forward(input)
        return input * self._kept(input).mul_(1 / (1 - self.p))

    def after_relu(self, input: Tensor) -> tuple[Tensor, float]:
        """`dropout(relu(input))`, in place, as a tensor and the factor that it still needs."""
        if not self.draws_here(input):
            return self(input.relu_()), 1.0
        with torch.no_grad():  # ReLU passes no gradient to a 0, so the mask need not be kept
            input.mul_(self._kept(input))
        return input.relu_(), 1 / (1 - self.p)

    def _kept(self, input: Tensor) -> Tensor:
        """Ones and zeros like `input`. torch's seed decides them."""
        draws = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((input.numel() + 3) // 4)
        kept = draws.view(np.uint16)[: input.numel()] >= int(self.p * 2**16)
        return torch.from_numpy(kept.view(np.uint8)).view(input.shape).to(input.dtype)


def word_states(lstm: nn.LSTM, embedded: Tensor, words: Ragged) -> Tensor:
    """[W, D]. Packed sequences have their lengths on the host, which a CUDA graph cannot follow."""
    if not words.is_filled:
        return run_lstm(lstm, embedded, words)[0]
    with torch.autocast(embedded.device.type, enabled=False):
        states, _ = lstm(words.pad(embedded)[0].transpose(0, 1))
    return words.unpad([states.transpose(0, 1)])


def run_lstm(lstm: nn.LSTM, embedded: Tensor, words: Ragged) -> tuple[Tensor, Tensor]:
    """Each word's state [W, D], and the last cell and hidden states [2, layers, B, D]."""
    # One gather each way reorders the words by time step, longest question first.
    real = np.arange(words.lengths.max())[:, None] < np.sort(words.lengths)[::-1]  # [steps, B]
    order = np.argsort(-words.lengths, kind="stable")
    starts = (words.lengths.cumsum() - words.lengths)[order]
    by_step = (starts + np.arange(len(real))[:, None])[real]
    there, back, places = (
        to_device(at, embedded.device) for at in (by_step, by_step.argsort(), order.argsort())
    )
    packed = PackedSequence(embedded.index_select(0, there), torch.from_numpy(real.sum(1)))
    with torch.autocast(embedded.device.type, enabled=False):  # cuDNN would run it in float16
        states, (hidden, cell) = lstm(packed)
    return states.data.index_select(0, back), torch.stack([cell, hidden]).index_select(2, places)
