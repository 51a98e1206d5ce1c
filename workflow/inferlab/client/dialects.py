"""What each kind of server calls things, and what it cannot do.

They all ignore unknown fields in silence and fill omitted ones with defaults of their own. So every
sampling field is stated, and a setting that would be dropped is refused.
"""

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from inferlab.client.settings import Flavor, Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from inferlab.formats.tool_calls import offered_tools

Json = dict[str, Any]

_STANDARD = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_EXTENDED = (*_STANDARD, "top_k", "min_p", "repetition_penalty")
_DRY = ("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers")
_OFF = SamplerSettings()
WHOLE_CONTEXT = 32_768  # llama.cpp sets this much aside, and newer builds reject -1


class Dialect(NamedTuple):
    fields: tuple[str, ...]
    orders: tuple[str, ...] = ()
    ignores_eos: bool = False
    raw_logprobs: bool = False
    defeats_cache: bool = False
    keeps_alive: bool = True
    """llama.cpp closes the connection after a stream without saying so, and `openai` may be llama.cpp."""


DIALECTS: dict[Flavor, Dialect] = {
    "inferlab": Dialect((*_EXTENDED, *_DRY, "order"), ("vllm", "llama.cpp"), True, True, True),
    "llama.cpp": Dialect((*_EXTENDED, *_DRY), ("vllm", "llama.cpp"), True, True, True, keeps_alive=False),
    "vllm": Dialect(_EXTENDED, ("vllm",), True, True, True),
    "sglang": Dialect(_EXTENDED, (), True, False, True),
    "ollama": Dialect(_STANDARD),
    "openai": Dialect(_STANDARD, keeps_alive=False),
}
OLLAMA_NATIVE = Dialect(_EXTENDED)


def _values(sampler: SamplerSettings) -> Json:
    return sampler.model_dump(mode="json") | {"top_k": max(sampler.top_k, 0)}


def switched_on(sampler: SamplerSettings) -> list[str]:
    values = _values(sampler)
    return [name for name in (*_EXTENDED, "dry_multiplier") if values[name] != getattr(_OFF, name)]


def _ignored(flavor: Flavor, dialect: Dialect, sampler: SamplerSettings) -> list[str]:
    ignored = [name for name in switched_on(sampler) if name not in dialect.fields]
    counts_tokens = sampler.presence_penalty or sampler.frequency_penalty
    # llama.cpp can take the stages in vLLM's order, but its penalties always see the prompt.
    if sampler.order not in (None, *dialect.orders) or (
        flavor == "llama.cpp" and sampler.order == "vllm" and counts_tokens
    ):
        ignored.append("order")
    return ignored


def unsupported(server: Server, sampler: SamplerSettings) -> list[str]:
    """The settings that the sampling study could not get across."""
    dialect = OLLAMA_NATIVE if server.flavor == "ollama" else DIALECTS[server.flavor]
    omitted = {"repetition_penalty" if name == "repeat_penalty" else name for name in server.omit}
    left_out = [name for name in switched_on(sampler) if name in omitted and name in dialect.fields]
    return _ignored(server.flavor, dialect, sampler) + left_out


def refuse_ignored(flavor: Flavor, ignored: list[str]) -> None:
    if ignored:
        raise InputError(
            f"A server of flavor {flavor} would ignore {', '.join(ignored)}. Remove that setting."
        )


def ollama_options(sampler: SamplerSettings) -> Json:
    refuse_ignored("ollama", _ignored("ollama", OLLAMA_NATIVE, sampler))
    values = _values(sampler)
    options = {name: values[name] for name in OLLAMA_NATIVE.fields}
    options["repeat_penalty"] = options.pop("repetition_penalty")
    return options | {"repeat_last_n": 64}


def sampling_fields(flavor: Flavor, sampler: SamplerSettings) -> Json:
    """For the OpenAI route."""
    dialect, values = DIALECTS[flavor], _values(sampler)
    refuse_ignored(flavor, _ignored(flavor, dialect, sampler))
    fields = {name: values[name] for name in dialect.fields}
    if "top_k" in fields:
        fields["top_k"] = fields["top_k"] or -1
    if flavor == "llama.cpp":
        fields["repeat_penalty"] = fields.pop("repetition_penalty")
        fields["repeat_last_n"] = WHOLE_CONTEXT if sampler.order == "vllm" else 64
        fields["dry_penalty_last_n"] = sampler.dry_penalty_last_n or WHOLE_CONTEXT
        cuts = (
            ["temperature", "min_p", "top_k", "top_p"]
            if sampler.order == "vllm"
            else ["top_k", "top_p", "min_p", "temperature"]
        )
        fields |= {"samplers": ["penalties", "dry", *cuts], "mirostat": 0, "dynatemp_range": 0}
    return fields


def request_fields(flavor: Flavor, sampler: SamplerSettings) -> Json:
    """What a user sends to get this sampler. Fields that are off are among them, or the server's defaults apply."""
    if flavor == "ollama":
        return {"options": ollama_options(sampler)}
    fields = {name: value for name, value in sampling_fields(flavor, sampler).items() if value is not None}
    if flavor == "inferlab":  # whose defaults are all off
        off = sampling_fields(flavor, _OFF)
        return {name: value for name, value in fields.items() if name == "temperature" or value != off[name]}
    return {name: value for name, value in fields.items() if sampler.dry_multiplier or name not in _DRY[1:]}


def chat_fields(flavor: Flavor, options: Mapping[str, Any]) -> Json:
    """A logged chat's options, for the OpenAI route."""
    fields, choice = dict(options), options.get("tool_choice")
    if flavor == "inferlab":  # which constrains no answer
        return {"tools": tools} if (tools := offered_tools(options)) else {}
    if flavor == "llama.cpp" and isinstance(choice, dict):  # it would take a named tool for `auto`
        fields |= {"tools": offered_tools(options), "tool_choice": "required"}
    return fields


def cache_fields(flavor: Flavor) -> Json:
    """Resending prompts to a prefix cache can more than double the throughput that is measured."""
    if flavor == "llama.cpp":
        return {"cache_prompt": False}
    return {"cache_salt": secrets.token_hex(16)} if flavor in ("vllm", "sglang") else {}
