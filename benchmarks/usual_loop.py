"""How attention is usually got: one question at a time, eager attention, every matrix kept.

It is the baseline for speed, and the tests' independent truth.
"""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModelForImageTextToText,
    AutoProcessor,
    AutoTokenizer,
    BlipForQuestionAnswering,
)

from hvna.data.images import load_rgb
from hvna.methods.settings import ExtractSettings


class UsualLoop:
    def __init__(self, name: str, attention: str = "eager") -> None:
        self.name, self.kind = name, AutoConfig.from_pretrained(name).model_type
        if self.kind == "blip":  # which has only eager attention
            self.model = BlipForQuestionAnswering.from_pretrained(name)
        else:
            options = {"dtype": "float32", "attn_implementation": attention}
            self.model = AutoModelForImageTextToText.from_pretrained(name, **options)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self._does_video = self.kind.startswith(("qwen", "internvl"))  # which needs torchvision
        loader = AutoImageProcessor if self._does_video else AutoProcessor
        self.processor = loader.from_pretrained(name)

    def inputs(self, image: Image.Image, question: str) -> Any:
        if self.kind == "blip":
            return self.processor(image, question, return_tensors="pt")
        text = {"type": "text", "text": f"{question}\n{ExtractSettings().instruction}"}
        chat = [{"role": "user", "content": [{"type": "image"}, text]}]
        if not self._does_video:
            prompt = self.processor.apply_chat_template(chat, add_generation_prompt=True)
            return self.processor(images=[image], text=prompt, return_tensors="pt")
        # This is what those processors do for one image.
        prompt = self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=False
        )
        if self.kind == "internvl":
            tiles = self.processor(image, crop_to_patches=True, return_tensors="pt").pixel_values
            pads = "<IMG_CONTEXT>" * len(tiles) * self.model.config.image_seq_length
            prompt = prompt.replace("<IMG_CONTEXT>", f"<img>{pads}</img>")
            return {"pixel_values": tiles, **self.tokenizer(prompt, return_tensors="pt")}
        pixels = self.processor(image, return_tensors="pt")
        pads = "<|image_pad|>" * (len(pixels.pixel_values) // self.processor.merge_size**2)
        tokens = self.tokenizer(prompt.replace("<|image_pad|>", pads), return_tensors="pt")
        is_image = tokens.input_ids == self.model.config.image_token_id
        return {**pixels, **tokens, "mm_token_type_ids": is_image.int()}

    @torch.no_grad()
    def ask(self, file: Path, question: str, attend: bool = True) -> tuple[str, Tensor | None]:
        """The answer as generated, and its attention to the image [layers, heads, tokens]."""
        inputs = self.inputs(load_rgb(file), question)
        if self.kind == "blip":
            return self._ask_blip(inputs)
        made = self.model.generate(
            **inputs, max_new_tokens=20, output_attentions=attend, return_dict_in_generate=True
        )
        prompt = inputs["input_ids"][0]
        said = made.sequences[0, len(prompt) :]
        ends = torch.tensor(self.model.generation_config.eos_token_id)
        said = said[~torch.isin(said, ends)]
        answer = self.tokenizer.decode(said, skip_special_tokens=True)
        if not attend:
            return answer, None
        image = (prompt == self.model.config.image_token_id).nonzero()[:, 0]
        steps = made.attentions[: max(1, len(said))]
        rows = [torch.stack([layer[0, :, -1, image] for layer in step]) for step in steps]
        return answer, torch.stack(rows).sum(0)

    def _ask_blip(self, inputs: Any) -> tuple[str, Tensor]:
        """Its `generate` returns no attention. Hooks spare it the usual second pass."""
        seen: list[Tensor] = []
        hooks = [
            layer.crossattention.self.register_forward_hook(
                lambda _, __, out: seen.append(out[1][0])
            )
            for layer in self.model.text_encoder.encoder.layer
        ]
        said = self.model.generate(**inputs, max_new_tokens=20)[0, 1:]  # after the start token
        for hook in hooks:
            hook.remove()
        answer = self.tokenizer.decode(said, skip_special_tokens=True)
        return answer, torch.stack(seen)[:, :, 1:-1, 1:].sum(2)
