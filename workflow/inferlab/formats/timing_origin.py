"""What a folder of timings says of the model and the device that it was measured on."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inferlab.architecture.operators import Experts, MatMul, dense_operators
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.formats.documents import read_document
from inferlab.formats.timing_files import ORIGIN_NAMES, degree_of_folder
from inferlab.records.stamp import read_stamp

# A family, and its generation where the name gives one: Llama-3.1, qwen3, but not the 7 of gemma-7b.
FAMILY = re.compile(
    r"((?<!o)llama|qwen|mistral|mixtral|gemma|deepseek|smollm|granite|olmo|falcon|gpt[-_]?oss|(?<![a-z])phi(?![a-z]))"
    r"(?:[-_]?v?(\d)(?!\d*(?:[._]\d+)?[bmx](?![a-z])|\d|[-_]?gpu))?"
)
SIZE = re.compile(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([bm])(?![a-z0-9])")
# Names round freely: Gemma 7B has 8.5 billion parameters.
SIZE_TOLERANCE = 1.3
SIXTEEN_BITS = ("bf16", "fp16", "bfloat16", "float16")
QUANTISED = re.compile(r"fp[48]|int[48]|awq|gptq|w[48]a|[48].?bit|oss|deepseek|kimi|minimax")
LAYER_DIMENSIONS = ("hidden_size", "mlp_width", "experts", "vocab_size")


class Origin(NamedTuple):
    model: str | None = None
    stated_in: str = ""
    device: str | None = None
    dimensions: dict[str, int] | None = None
    """inferlab's own profiles state them, and then the name does not matter."""
    is_16_bit: bool = False
    """Whether the weights are stated to be."""


def _text(fields: Any, *path: str) -> str | None:
    for key in path:
        fields = fields.get(key) if isinstance(fields, dict) else None
    return fields[:200] if isinstance(fields, str) and fields else None


def read_origin(files: Sequence[str]) -> Origin:
    for file in map(Path, files):
        if file.name.lower() in ORIGIN_NAMES and (model := _text(fields := read_document(file), "model")):
            device = _text(fields, "gpu") or _text(fields, "hardware", "device_name")
            variant = _text(fields, "variant") or _text(fields, "engine_kwargs", "dtype")
            is_quantised = _text(fields, "engine_kwargs", "quantization") or QUANTISED.search(model.lower())
            return Origin(model, str(file), device, is_16_bit=variant in SIXTEEN_BITS and not is_quantised)
    for file in map(Path, files):
        if file.suffix == ".parquet" and (stamp := read_stamp(file)) and stamp.get("models"):
            device = stamp["measured_on"][-1]["name"] if stamp["measured_on"] else None
            return Origin(next(iter(stamp["models"])), str(file), device, stamp.get("dimensions"))
    folder = Path(files[0]).absolute().parent
    folder = folder.parent if degree_of_folder(folder) else folder
    if FAMILY.search(folder.name.lower()):
        return Origin(folder.name, f"the name of the folder {folder}")
    return Origin()


def _families(name: str) -> dict[str, str]:
    """Each with its generation, or an empty text."""
    return {re.sub("[-_]", "", family): generation for family, generation in FAMILY.findall(name.lower())}


def _sizes(name: str) -> list[float]:
    """An underscore may part two numbers, as in llama_3_8b, or stand for a point, as in 0_6b."""
    found = [each for reading in (name, name.replace("_", ".")) for each in SIZE.findall(reading.lower())]
    return [float(count) * (1e9 if unit == "b" else 1e6) for count, unit in found]


def _parameter_counts(shape: ModelShape) -> list[float]:
    """Roughly, since a name may count the embedding or not, and all experts or the active ones."""
    active, idle = 0.0, 0.0
    for operator, calls, _ in dense_operators(shape, 1).values():
        if isinstance(operator, MatMul | Experts):
            active += calls * operator.weights
        if isinstance(operator, Experts):
            idle += calls * operator.weights * (operator.count / (operator.per_token or 1) - 1)
    embedding = shape.hidden_size * shape.vocab_size
    return [active, active + embedding, active + idle + embedding]


def _is_another_family(stated: str, model: str, shape: ModelShape) -> bool:
    theirs, ours = _families(stated), _families(shape.family) | _families(model)
    if not theirs or not ours:
        return False
    if common := theirs.keys() & ours.keys():
        return any(theirs[each] and ours[each] and theirs[each] != ours[each] for each in common)
    # Many families use Llama's class, so a config alone does not say that it is a Llama.
    return bool(_families(model)) or shape.family != "llama"


def _is_another_size(stated: str, model: str, shape: ModelShape) -> bool:
    theirs, ours = _sizes(stated), _sizes(model)
    if theirs and ours:
        return set(theirs).isdisjoint(ours)
    ratios = [size / count for size in theirs for count in _parameter_counts(shape)]
    return bool(ratios) and not any(1 / SIZE_TOLERANCE <= ratio <= SIZE_TOLERANCE for ratio in ratios)


def layer_dimensions(shape: ModelShape) -> dict[str, int]:
    return {name: getattr(shape, name) for name in LAYER_DIMENSIONS}


def require_model(origin: Origin, model: str, shape: ModelShape) -> None:
    """A fine-tune has another name and the same times, so only a family, a size or a dimension is held to."""
    if origin.model is None:
        return
    stated, named = Path(origin.model).name, Path(model).name
    if origin.dimensions:
        is_another = origin.dimensions != layer_dimensions(shape)
    else:
        is_another = _is_another_family(stated, named, shape) or _is_another_size(stated, named, shape)
    if is_another:
        raise InputError(
            f"These kernel timings are of another model: {origin.stated_in} gives {origin.model}, and `model` is "
            f"{model}. Set `model` to the one that was timed, or use a profile of this one. If it is only the name "
            "that is wrong, state the model in a meta.json beside the tables, or rename the folder."
        )
