"""What the models that write their answers share. A is the number of an answer's tokens."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from hvna.data.features.store import Stores
from hvna.hub import Pretrained
from hvna.io import InputError
from hvna.models.base import Answer, Boxes, Capabilities, InputImage, Sample, Unit, VQAModel
from hvna.models.encodings import load_encoding
from hvna.models.settings import GenerationSettings


class Process(Protocol):
    def __call__(self, image: InputImage, **text: Any) -> tuple[dict[str, Tensor], Boxes]:
        """What the model's processor makes of an image and any text, and its tokens' boxes."""


class PretrainedModel(VQAModel, ABC):
    """A network of transformers', with its own processor."""

    SETTINGS: ClassVar[tuple[str, ...]]
    """The keys of `GenerationSettings` that all of its kind follow."""

    ADAPTED: ClassVar[str] = ""
    """A pattern for the layers that get an adapter. Empty if its kind cannot be supervised."""

    def __init__(
        self,
        files: Pretrained,
        network: Any,
        processor: Any,
        process: Process,
        capabilities: Capabilities,
        generation: GenerationSettings,
    ) -> None:
        self.network, self.processor, self._capabilities = network, processor, capabilities
        self._files, self._process, self._generation = files, process, generation
        self.encodings: Path | None = None  # a folder that has some images encoded already
        self.stores = Stores()  # the study's features, for a family that reads them
        self.learns = False
        self._prepare()

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    @classmethod
    def capabilities_for(cls, config: Any) -> Capabilities:
        text = config.text_config
        return Capabilities(
            gives={"log_probs", "masks", "gradients", "paths"},
            layers_and_heads=(text.num_hidden_layers, text.num_attention_heads),
            batch_size=16,
            settings=cls.SETTINGS,
        )

    @abstractmethod
    def _prepare(self) -> None:
        """Adapt the network to how it is used here."""

    def add_adapter(self, rank: int) -> Any:
        """peft's model around `network`, in which only a new LoRA adapter is not frozen."""
        from peft import LoraConfig, get_peft_model

        name = self._files.name
        if not self.ADAPTED or "gradients" not in self.capabilities.gives:
            raise self._cannot_learn()
        if self._files.base:
            raise InputError(
                f"{name} is an adapter, and hvna adds none to another. Merge it with peft's "
                "merge_and_unload(), and save that."
            )
        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=self.ADAPTED)
        adapted = get_peft_model(self.network, config, revision=self._files.revision)
        adapted.peft_config["default"].base_model_name_or_path, self.learns = name, True
        return adapted.eval()

    def answer_of(self, text: str) -> Answer:
        """As the model would write it, for a kind that can be supervised."""
        raise self._cannot_learn()

    def _cannot_learn(self) -> InputError:
        return InputError(
            f"{self._files.name} cannot be supervised. Use BLIP or a decoder-only family, not "
            "quantised."
        )

    def run_vision_encoder(self, image: InputImage) -> dict[str, Tensor]:
        """The costly part of `encode_image`, as tensors that can be stored, if there is one."""
        return {}

    def _encoding_of(self, image: InputImage) -> dict[str, Tensor]:
        stored = load_encoding(self.encodings, image.image_id) if self.encodings else None
        return stored or self.run_vision_encoder(image)


def tokenise_words(tokenizer: Any, samples: Sequence[Sample], most: int) -> Any:
    """A padded batch, whose `word_ids` are places in `question.split()`."""
    return tokenizer(
        [sample.question.split() for sample in samples],
        is_split_into_words=True,
        split_special_tokens=True,
        padding=True,
        truncation=True,
        max_length=most,
        return_tensors="pt",
    )


def track_gradients_from(layer: nn.Module) -> None:
    """The weights are frozen, so torch would record nothing from this first layer on."""
    layer.register_forward_hook(lambda _, __, out: out.requires_grad_(torch.is_grad_enabled()))


def unit_of(weights: Tensor, queries: range, keys: range) -> Unit:
    """From one sample's [H, queries, keys], which is padded at the ends."""
    return Unit(queries, keys, weights[:, : len(queries), : len(keys)])


def self_then_cross(
    own: Sequence[Tensor], cross: Sequence[Tensor], row: int, tokens: range, context: range
) -> list[list[Unit]]:
    """The layers of a transformer's decoder, for one sample of the batch."""
    return [
        [unit_of(weights[row], tokens, keys)]
        for pair in zip(own, cross, strict=True)
        for weights, keys in zip(pair, (tokens, context), strict=True)
    ]


def sum_over_queries(layers: Sequence[Tensor], queries: Tensor) -> Tensor:
    """[B, L, H, keys], from [B, H, queries, keys] a layer and a mask of `queries` [B, queries]."""
    kept = queries[:, None, None].to(layers[0].device, torch.float32)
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
