"""An option's shell command as the words of a container's."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple, Self

MODEL_MOUNT = "/model"
OPTIONS_FILE = "/tmp/options.yaml"
PLACEHOLDER = re.compile(r"YOUR_[A-Z0-9_]+_CHECKPOINT")
_HUB_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
# The words before the model, by the first of them.
_PROGRAM_WORDS = {"vllm": 2, "trtllm-serve": 1, "python": 4}


def is_local(model: str) -> bool:
    return not _HUB_ID.fullmatch(model) or Path(model).exists()


class ServeCommand(NamedTuple):
    program: list[str]
    model: str
    flags: list[str]
    options: str | None
    """The text of TensorRT-LLM's file of options."""

    @classmethod
    def of(cls, command: str) -> Self:
        words, options = shlex.split(command), None
        if words[0] == "printf":  # printf %s OPTIONS > FILE && PROGRAM ... FILE
            options, words = words[2], [*words[6:-1], OPTIONS_FILE]
        place = _PROGRAM_WORDS[words[0]]
        return cls(in_an_image(words[:place]), words[place], words[place + 1 :], options)

    def words(self, *more_flags: str) -> list[str]:
        model, flags = self.model, [*self.flags, *more_flags]
        if is_local(model):
            # A mount's path cannot hold every character, so the path lives on only as the name that clients ask for.
            flags += [] if self.options else ["--served-model-name", model]
            model = MODEL_MOUNT
        words = [*self.program, model, *flags]
        if not self.options:
            return words
        # The shell gets the options and the words as arguments, and never as code.
        return ["bash", "-c", f'printf %s "$0" > {OPTIONS_FILE} && exec "$@"', self.options, *words]


def in_an_image(words: list[str]) -> list[str]:
    """Not every image has `python`."""
    return ["python3", *words[1:]] if words[0] == "python" else words
