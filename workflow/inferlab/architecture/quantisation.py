"""How a checkpoint stores each module, from `quantization_config` or `hf_quant_config.json`."""

import fnmatch
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from inferlab.architecture.precision import SCHEMES, USUAL_GROUP, Scheme, family_of, fp8_blocks, integers
from inferlab.errors import InputError

IGNORE_KEYS = (
    "modules_to_not_convert",
    "ignore",
    "ignored_layers",
    "exclude",
    "exclude_modules",
    "llm_int8_skip_modules",
)
# A checkpoint's names differ from those of transformers' language model in these.
WRAPPERS = re.compile(r"^((model|language_model|backbone|transformer)\.)+")
CHECKPOINT_PREFIXES = ("", "model.", "language_model.model.", "model.language_model.", "backbone.")
EVERY_LINEAR = "Linear"


def _plain(name: str) -> str:
    """transformers keeps a layer's experts in one module, and the first stands for them all."""
    name = WRAPPERS.sub("", name).replace("block_sparse_moe", "mlp")
    return re.sub(r"\.experts\.0(\.\w+)?$", ".experts", name)


class Modules:
    """Those that a list names, by parts of their names, by wildcards or after `re:` by regular expressions."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._names, wildcards, self._expressions = set[str](), [], []
        for pattern in patterns:
            if pattern.startswith("re:"):
                self._expressions.append(re.compile(pattern.removeprefix("re:")))
            elif "*" in pattern:
                wildcards += [fnmatch.translate(_plain(pattern) + end) for end in ("", ".*")]
            else:
                self._names.add(_plain(pattern))
        self._wildcards = re.compile("|".join(wildcards) or "(?!)")

    def __contains__(self, module: str) -> bool:
        name = _plain(module)
        parts = name.split(".")
        spans = (".".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end))
        if not self._names.isdisjoint(spans):
            return True
        names = [name, name.replace(".mlp.", ".block_sparse_moe.")]
        if name.endswith(".experts"):
            names += [f"{each}.0.{leaf}" for each in names for leaf in ("up_proj", "w1")]
        if any(map(self._wildcards.match, names)):
            return True
        stored = [prefix + each for prefix in CHECKPOINT_PREFIXES for each in names]
        return any(expression.match(each) for expression in self._expressions for each in stored)


class Quantisation(NamedTuple):
    default: Scheme = SCHEMES["bf16"]
    """Of the layers' linear modules that no list names."""
    named: tuple[tuple[Modules, Scheme], ...] = ()
    ignored: Modules = Modules([])
    kv_bits: float = 16
    unknown_method: str | None = None
    is_from_modelopt: bool = False

    def scheme_of(self, module: str, is_usually_quantised: bool) -> Scheme:
        if module in self.ignored:
            return SCHEMES["bf16"]
        usual = self.default if is_usually_quantised else SCHEMES["bf16"]
        return next((scheme for modules, scheme in self.named if module in modules), usual)


def _group(size: Any) -> int | None:
    return int(size) if size and size > 0 else None


def _of_algorithm(fields: dict[str, Any]) -> Scheme | None:
    """ModelOpt's names."""
    name = str(fields.get("quant_algo")).lower()
    if "fp8_pb" in name:
        return SCHEMES["fp8_block"]
    if "awq" in name:
        return integers(
            4, _group(fields.get("group_size")) or USUAL_GROUP, bool(fields.get("has_zero_point"))
        )
    if "int8" in name:
        return integers(8, None, has_zero_points=False)
    if "a16_nvfp4" in name:
        return SCHEMES["nvfp4"].weight_only()
    return next((SCHEMES[each] for each in ("nvfp4", "mxfp4", "mxfp8", "fp8") if each in name), None)


def _of_weights(weights: dict[str, Any]) -> Scheme:
    bits, group = int(weights["num_bits"]), _group(weights.get("group_size"))
    if weights.get("type", "int") == "int":
        return integers(bits, group, has_zero_points=not weights.get("symmetric", True))
    if bits == 4:
        return SCHEMES["mxfp4" if group == 32 else "nvfp4"]
    if weights.get("block_structure"):
        return fp8_blocks(math.prod(weights["block_structure"]))
    return SCHEMES["mxfp8" if group == 32 else "fp8"]


def _of_group(group: dict[str, Any]) -> Scheme:
    """One of compressed-tensors."""
    scheme = _of_weights(group["weights"])
    has_own_cores = family_of(scheme.precision) in ("fp8", "nvfp4")
    return scheme.weight_only() if has_own_cores and not group.get("input_activations") else scheme


def _of_bitsandbytes(fields: dict[str, Any]) -> Scheme:
    if not fields.get("load_in_4bit"):
        return Scheme("int8", 8, group_bits=32)
    is_nested = fields.get("bnb_4bit_use_double_quant")
    return Scheme("int4", 4, group=64, group_bits=8 + 32 / 256 if is_nested else 32)


def _of_method(fields: dict[str, Any]) -> Scheme | None:
    match str(fields.get("quant_method")).lower():
        case "fp8" if fields.get("weight_block_size"):
            return fp8_blocks(math.prod(fields["weight_block_size"]))
        case "fp8" | "fbgemm_fp8":
            return SCHEMES["fp8"]
        case "mxfp4" | "mxfp8" as name:
            return SCHEMES[name]
        case "awq" | "auto-round":
            return integers(int(fields.get("bits", 4)), _group(fields.get("group_size", USUAL_GROUP)))
        case "gptq":
            scheme = integers(int(fields["bits"]), _group(fields.get("group_size", USUAL_GROUP)))
            return scheme._replace(input_bits=32)
        case "bitsandbytes":
            return _of_bitsandbytes(fields)
        case "quark":
            stored = fields["global_quant_config"]["weight"]["dtype"]
            return {"fp4": SCHEMES["mxfp4"], "fp8_e4m3": SCHEMES["fp8"]}.get(stored)
    return _of_algorithm(fields)


def _targets(fields: dict[str, Any]) -> dict[Scheme, list[str]]:
    targets = defaultdict[Scheme, list[str]](list)
    for module, own in (fields.get("quantized_layers") or {}).items():
        if scheme := _of_algorithm(own):
            targets[scheme].append(module)
    if not targets:
        for group in (fields.get("config_groups") or {}).values():
            if group.get("weights"):
                targets[_of_group(group)] += group.get("targets") or [EVERY_LINEAR]
    return targets


def _kv_bits(fields: dict[str, Any]) -> float:
    scheme = fields.get("kv_cache_quant_algo") or fields.get("kv_cache_scheme")
    is_fp8 = scheme.get("num_bits") == 8 if isinstance(scheme, dict) else str(scheme).lower() == "fp8"
    return 8 if is_fp8 else 16


def _read(fields: dict[str, Any]) -> Quantisation:
    targets, by_method = _targets(fields), _of_method(fields)
    default = next((scheme for scheme in targets if EVERY_LINEAR in targets[scheme]), None)
    if not targets or fields.get("quant_method") == "fp8":
        default = default or by_method
    named = [(Modules(modules), scheme) for scheme, modules in targets.items()]
    for rule, changes in (fields.get("dynamic") or {}).items():  # GPTQ's
        if not rule.startswith("-:") and (own := _of_method(fields | changes)):
            named.append((Modules([f"re:{rule.removeprefix('+:')}"]), own))
    if default and fields.get("lm_head"):
        named.append((Modules(["lm_head"]), default))
    ignored = [name for key in IGNORE_KEYS for name in fields.get(key) or []]
    ignored += [f"re:{rule[2:]}" for rule in fields.get("dynamic") or {} if rule.startswith("-:")]
    method = fields.get("quant_method") or fields.get("quant_algo") or ("bits" in fields and "without a name")
    is_unknown = method and not targets and not default and "config_groups" not in fields
    return Quantisation(
        default=default or SCHEMES["bf16"],
        named=tuple(named),
        ignored=Modules(ignored),
        kv_bits=_kv_bits(fields),
        unknown_method=str(method)[:40] if is_unknown else None,
        is_from_modelopt="quant_algo" in fields,
    )


def _refuse_mlx(config: Any) -> None:
    if isinstance(stated := getattr(config, "quantization", None), dict) and "bits" in stated:
        raise InputError(
            f"This config is of an MLX checkpoint with {stated['bits']!r:.10} bits a weight, which vLLM does not "
            "load and inferlab does not size. Name the model that it was converted from, and state the precision "
            "with `weights`, such as int4."
        )


def quantisation_of(config: Any) -> Quantisation:
    _refuse_mlx(config)
    text = config.get_text_config(decoder=True)
    stated = getattr(config, "quantization_config", None) or getattr(text, "quantization_config", None) or {}
    try:
        beside = getattr(config, "hf_quant_config", None) or {}
        return _read(beside.get("quantization", beside) | stated.get("quantization", stated))
    except (KeyError, TypeError, ValueError, AttributeError, re.error) as error:
        raise InputError(
            f"The quantization_config or hf_quant_config.json of this {text.model_type} model is malformed "
            f"({type(error).__name__}: {str(error)[:200]})."
        ) from error
