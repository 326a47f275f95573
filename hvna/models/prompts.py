"""A question as a decoder-only model's prompt."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from hvna.io import InputError


@dataclass(frozen=True)
class Suffix:
    ids: list[int]
    word_of_token: list[int | None]  # places in `question.split()`


class Prompter:
    """Puts a question in the model's own chat template."""

    def __init__(self, processor: Any, image_token_id: int, instruction: str) -> None:
        if not processor.chat_template:
            raise InputError("the model has no chat template. Use its instruction-tuned version.")
        self._processor, self._instruction = processor, instruction
        self._image_token_id = image_token_id
        added = processor.tokenizer.added_tokens_decoder.values()
        self._special_tokens = [token.content for token in added if token.special]

    def text(self, question: str) -> dict[str, Any]:
        """The whole prompt, as arguments for the processor or its tokenizer."""
        asked = self._with_instruction(question)
        for token in filter(asked.__contains__, self._special_tokens):
            raise InputError(
                f"the question {asked!r} holds {token}, which the model reads as a command and "
                "not as text. Reword it."
            )
        content = [{"type": "image"}, {"type": "text", "text": asked}]
        text = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
        )
        start = self._processor.tokenizer.bos_token
        return {"text": text, "add_special_tokens": not (start and text.startswith(start))}

    def suffix(self, question: str) -> Suffix:
        prompt, tokenizer = self.text(question), self._processor.tokenizer
        encoded = tokenizer(**prompt).encodings[0]
        start = -1
        if self._image_token_id in encoded.ids:
            first = encoded.ids.index(self._image_token_id) + 1
            after_image = encoded.offsets[first - 1][1]
            start = prompt["text"].find(self._with_instruction(question), after_image)
        if start < 0:
            raise InputError(
                "the model's chat template does not put the image before the question."
            )
        spans = [word.span() for word in re.finditer(r"\S+", question.strip())]
        word_of_token = []
        for low, high in np.array(encoded.offsets[first:]) - start:
            touched = (
                word for word, (begin, end) in enumerate(spans) if low < end and high > begin
            )
            word_of_token.append(next(touched, None))
        return Suffix(encoded.ids[first:], word_of_token)

    def answer_ids(self, answer: str) -> list[int]:
        """Its tokens where it follows a prompt, which decides whether it starts with a space."""
        prompt, tokenizer = self.text("?")["text"], self._processor.tokenizer
        lead = prompt[-1] if prompt[-1].isspace() else ": "
        ids, before = (
            tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids
            for text in (f"A{lead}{answer.strip()}", f"A{lead.removesuffix(' ')}")
        )
        return list(ids[len(before) :])

    def _with_instruction(self, question: str) -> str:
        return "\n".join(filter(None, [question.strip(), self._instruction]))
