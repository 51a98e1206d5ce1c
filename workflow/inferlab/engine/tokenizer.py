"""Text to token ids and back, the way the model was trained to see it."""

import json
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import tokenizers
from jinja2 import TemplateError
from transformers import AutoTokenizer

from inferlab.architecture.config import read_config, setting
from inferlab.errors import InputError
from inferlab.formats.tool_calls import Json, with_parsed_arguments
from inferlab.formats.written_calls import calls_as_text, tools_as_text


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        try:
            self.backend: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # tokenizers raises the base class
            raise InputError(f"The tokenizer in {folder} cannot be read: {error}") from error
        if (
            type(self.backend).__name__ == "GPT2Tokenizer"
            and (shipped := folder / "tokenizer.json").is_file()
        ):
            # That class puts GPT-2's splitting in place of the model's own, such as SmolLM2's split at digits.
            self.backend.backend_tokenizer.pre_tokenizer = tokenizers.Tokenizer.from_file(
                str(shipped)
            ).pre_tokenizer
        config = read_config(folder).get_text_config(decoder=True)
        self.max_context: int | None = setting(config, "max_position_embeddings")
        generation = folder / "generation_config.json"
        stated = json.loads(generation.read_bytes()).get("eos_token_id") if generation.exists() else None
        ends = getattr(config, "eos_token_id", None) if stated is None else stated
        self.end_ids = frozenset(
            each for each in (ends if isinstance(ends, list) else [ends]) if each is not None
        )

        # Each answer scans the vocabulary, and a server's clients choose the texts.
        self.containing = lru_cache(maxsize=8)(self._containing)

    @cached_property
    def pieces(self) -> list[str]:
        """Each token's text."""
        return list(self.backend.batch_decode([[token] for token in range(len(self.backend))]))

    def _containing(self, texts: tuple[str, ...]) -> frozenset[int]:
        return frozenset(token for text in texts for token, piece in enumerate(self.pieces) if text in piece)

    def encode(self, text: str, special: bool = True) -> list[int]:
        return list(self.backend.encode(text, add_special_tokens=special, verbose=False))

    def render_chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> str:
        """Both are in OpenAI's format. A model with no chat template gets the raw text."""
        template = self.backend.chat_template and self.backend.get_chat_template(tools=list(tools) or None)
        # A template drops in silence what it does not know.
        if "tool_calls" not in (template or ""):
            messages = calls_as_text(messages)
        if tools and not re.search(r"\btools\b", template or ""):
            messages, tools = tools_as_text(messages, tools), ()
        if not template:
            return "\n\n".join(message["content"] for message in messages)
        try:
            return str(
                self.backend.apply_chat_template(
                    with_parsed_arguments(messages),
                    tools=list(tools) or None,
                    chat_template=template,
                    add_generation_prompt=True,
                    tokenize=False,
                )
            )
        except (TemplateError, TypeError) as error:
            raise InputError(f"The model's chat template refuses these messages: {error}") from error

    def encode_chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> list[int]:
        return self.encode(self.render_chat(messages, tools), special=not self.backend.chat_template)

    def encode_prompt(
        self, messages: Sequence[Json], max_new_tokens: int, where: str, tools: Sequence[Json] = ()
    ) -> list[int]:
        """Checked to leave room for the answer."""
        try:
            tokens = self.encode_chat(messages, tools)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        if self.max_context and len(tokens) + max_new_tokens > self.max_context:
            raise InputError(
                f"{where}: the prompt has {len(tokens)} tokens. With {max_new_tokens} new ones it does not fit the "
                f"model's context of {self.max_context}. Shorten it or lower max_new_tokens."
            )
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.backend.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))


def require_same_tokens(target: Tokenizer, draft: Tokenizer, target_name: str, draft_name: str) -> None:
    """Equal sizes prove nothing, and one tokenizer may be padded to two sizes: compare the maps."""
    ours, theirs = target.backend.get_vocab(), draft.backend.get_vocab()
    if ours != theirs:
        differing = sum(ours.get(token) != theirs.get(token) for token in ours.keys() | theirs.keys())
        raise InputError(
            f"The draft {draft_name} has another tokenizer than the target {target_name}: "
            f"{differing} tokens have different ids. Choose a draft from the target's family."
        )


def share_with_draft(target: Tokenizer, draft: Tokenizer, target_name: str, draft_name: str) -> None:
    """The target's tokenizer then serves both, within the shorter of their contexts."""
    require_same_tokens(target, draft, target_name, draft_name)
    target.max_context = min(filter(None, (target.max_context, draft.max_context)), default=None)
