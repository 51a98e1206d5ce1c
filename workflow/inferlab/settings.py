"""What every study's settings are made of."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from inferlab.workflow_root import WORKFLOW_ROOT

T = TypeVar("T")
LOCAL = "local"
"""The name of the profile that `profile` describes."""
_MAY_BE_SECRET = re.compile(r"^servers\b")


def shipped_file(relative_path: str) -> str:
    """The study folder's own copy of a file that comes with inferlab, or else the installed one."""
    return relative_path if Path(relative_path).is_file() else str(WORKFLOW_ROOT / relative_path)


def shipped(relative_path: str) -> Any:
    """A path setting whose default is such a file."""
    return Field(
        default_factory=lambda: shipped_file(relative_path),
        json_schema_extra={"shipped": relative_path},
    )


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _drop_null_entries(value: object) -> object:
    # Snakemake merges config files deeply, so `NAME: null` is the only way to remove an entry.
    if isinstance(value, dict):
        return {str(name): entry for name, entry in value.items() if entry is not None}
    return {} if value is None else value


# As vLLM, torch and model cards spell them.
_DTYPES = {
    "float32": "fp32 f32 float",
    "bfloat16": "bf16",
    "float16": "fp16 f16 half",
}


def spelled_as(spellings: dict[Any, str]) -> BeforeValidator:
    """Each value with the other words for it. Case, hyphens and torch's prefix do not matter."""
    meanings = {word: value for value, words in spellings.items() for word in words.split()}

    def meaning(stated: object) -> object:
        if not isinstance(stated, str):
            return stated
        word = re.sub(r"[- ]", "_", stated.strip().lower().removeprefix("torch."))
        return meanings.get(word, word)

    return BeforeValidator(meaning)


AnyCase = Annotated[T, BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)]
# For a setting that joins others in the key of a measurement, so that stored ones are still found.
ONLY_IF_STATED = Field(exclude_if=lambda value: value is None)
# For a setting whose default is not the same as stating it, so that the reference shows none.
DEFAULT_DEPENDS = Field(json_schema_extra={"default_depends": True})
Integer = Annotated[int, BeforeValidator(_refuse_boolean)]
Real = Annotated[float, BeforeValidator(_refuse_boolean)]
Count = Annotated[Integer, Field(ge=1)]
Natural = Annotated[Integer, Field(ge=0)]
Positive = Annotated[Real, Field(gt=0)]
Text = Annotated[str, StringConstraints(min_length=1)]
FilePath = Annotated[Text, AfterValidator(lambda path: str(Path(path).expanduser()))]
# Names become folders, wildcards and ids.
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}"
Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]
Named = Annotated[dict[Name, T], BeforeValidator(_drop_null_entries)]
# Sorted, so that reordering a sweep reruns nothing.
Sweep = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1, max_length=256),
    AfterValidator(lambda values: sorted(set(values))),
]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Runtime(Settings):
    """The device on which models are profiled and run. Changing one of these repeats the measurements."""

    device: AnyCase[Annotated[str, StringConstraints(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]] = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`. `auto` is the first GPU if the job that measures has one, and else the
    CPU."""
    dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"], spelled_as(_DTYPES)] = "auto"
    """The precision of the weights and activations. `auto` is float32 on a CPU, and on a GPU bfloat16 if it has that
    and else float16."""
    threads: Annotated[Count, Field(le=1024)] = 1
    """The number of torch's CPU threads, independent of `--cores`."""
    cpu_kernel: AnyCase[Literal["auto", "onednn", "stock"]] = "auto"
    """The GEMM kernel for float32 on a CPU. `auto` is oneDNN where it works, and keeps 16-bit checkpoints in 16 bits.
    `stock` is torch's usual one."""


def describe_mistakes(error: ValidationError) -> str:
    """One line for each mistake, led by the path of its setting."""
    lines = []
    for mistake in error.errors():
        path = ".".join(str(part) for part in mistake["loc"])
        problem = mistake["msg"].removeprefix("Value error, ")
        if mistake["type"] == "extra_forbidden":
            # Its value is not echoed: a misplaced key may hold a secret.
            problem = "unknown setting"
        elif mistake["type"] == "model_type":
            problem = "expected a mapping, with the keys that config/README.md lists for it"
        elif (
            mistake["type"] != "value_error"
            and not isinstance(mistake["input"], dict)
            and not _MAY_BE_SECRET.search(path)
        ):
            problem += f" (got {mistake['input']!r:.60})"
        lines.append(f"  {path}: {problem}" if path else f"  {problem}")
    return "\n".join(lines)
