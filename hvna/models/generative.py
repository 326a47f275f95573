"""What the models that write their answers share. A is the number of an answer's tokens."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hvna.models.base import Answer, Boxes, Capabilities, InputImage
from hvna.models.encodings import load_encoding
from hvna.models.settings import GenerationSettings


class Process(Protocol):
    def __call__(self, image: InputImage, **text: Any) -> tuple[dict[str, Tensor], Boxes]:
        """What the model's processor makes of an image and any text, and its tokens' boxes."""


class PretrainedModel(ABC):
    """A network of transformers', with its own processor."""

    SETTINGS: ClassVar[tuple[str, ...]]
    """The keys of `GenerationSettings` that all of its kind follow."""

    def __init__(
        self,
        network: Any,
        processor: Any,
        process: Process,
        capabilities: Capabilities,
        generation: GenerationSettings,
    ) -> None:
        self.network, self.processor, self.capabilities = network, processor, capabilities
        self._process, self._generation = process, generation
        self.encodings: Path | None = None  # a folder that has some images encoded already
        self._prepare()

    @abstractmethod
    def _prepare(self) -> None:
        """Adapt the network to how it is used here."""

    @abstractmethod
    def run_vision_encoder(self, image: InputImage) -> dict[str, Tensor]:
        """The costly part of `encode_image`, as tensors that can be stored."""

    def _encoding_of(self, image: InputImage) -> dict[str, Tensor]:
        stored = load_encoding(self.encodings, image.image_id) if self.encodings else None
        return stored or self.run_vision_encoder(image)


def sum_over_queries(layers: Sequence[Tensor], queries: Tensor) -> Tensor:
    """[B, L, H, keys], from [B, H, queries, keys] a layer and a mask of `queries` [B, queries]."""
    kept = queries[:, None, None].float()
    return torch.stack([(kept @ layer.float())[:, :, 0] for layer in layers], 1).cpu()


def to_answers(generated: Tensor, ends: Tensor, decode: Callable[[list[int]], str]) -> list[Answer]:
    """From token ids [B, A], which run on after the first of the `ends`."""
    answers = []
    for ids, is_end in zip(generated.tolist(), torch.isin(generated, ends).tolist(), strict=True):
        length = is_end.index(True) if any(is_end) else len(ids)
        answers.append(Answer(decode(ids[:length]), tuple(ids[: length + 1]), not any(is_end)))
    return answers


@dataclass(frozen=True)
class AnswerTokens:
    """A batch's answers, padded to [B, A]."""

    ids: Tensor
    is_real: Tensor
    is_text: Tensor
    """Not the end token, unless the answer is empty and would otherwise have no attention."""

    @classmethod
    def of(cls, answers: Sequence[Answer], device: torch.device) -> Self:
        rows = [torch.tensor(answer.token_ids) for answer in answers]
        ids = pad_sequence(rows, batch_first=True)
        lengths = torch.tensor(list(map(len, rows)))[:, None]
        has_end = torch.tensor([not answer.cut_off for answer in answers])[:, None]
        steps = torch.arange(ids.shape[1])
        is_text = steps < (lengths - has_end.long()).clamp(min=1)
        return cls(ids.to(device), (steps < lengths).to(device), is_text.to(device))

    def scores(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """From logits [B, A, vocabulary]: each answer's log-probability, and its summed logits."""
        chosen = logits.gather(2, self.ids[..., None])[..., 0].float()
        log_probs = chosen - logits.float().logsumexp(2)
        return log_probs.where(self.is_real, 0).sum(1), chosen.where(self.is_text, 0).sum(1)
