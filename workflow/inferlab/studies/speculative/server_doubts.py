"""Why the difference between two servers might not be that of speculation. Each reason is a clause, or None."""

from collections.abc import Iterable
from pathlib import PurePath

import pandas as pd

from inferlab.client.identity import Identity
from inferlab.records.tables import Row

WEIGHTS = {
    "weight_bytes": "bytes of weights",
    "digest": "digest",
    "quantization": "quantization",
    "dtype": "dtype",
}
NAMES = ("model_file", "root", "id")
SETTINGS = (
    "owned_by version total_slots slot_context max_model_len context_length max_running_requests tp_size dp_size "
    "chunked_prefill_size cache_dtype kv_cache_dtype enable_prefix_caching"
).split()
# The first token is never drafted, so only a rare near tie makes the same model begin in another way.
UNLIKE_START_SHARE, LEAST_UNLIKE_STARTS = 1 / 3, 3
REMEMBERED_TIMES, NOTABLE_SHARE = 1.15, 0.1


def answers_of(requests: pd.DataFrame) -> pd.Series:
    return requests["reasoning"] + requests["text"] + requests["tool_calls"].fillna("")


def _differing(ours: Identity, plain: Identity, names: Iterable[str]) -> list[str]:
    return [
        name
        for name in names
        if name in ours.facts and name in plain.facts and ours.facts[name] != plain.facts[name]
    ]


def _other_model(ours: Identity, plain: Identity, requests: pd.DataFrame, is_greedy: bool) -> str | None:
    shown = next((name for name in NAMES if name in ours.facts and name in plain.facts), None)
    names = [PurePath(str(each.facts[shown])).name for each in (ours, plain)] if shown else []
    named = (
        f"the speculating one serves {names[0]} and the plain one {names[1]}" if len(set(names)) > 1 else None
    )
    if facts := _differing(ours, plain, WEIGHTS):
        fact = facts[0]
        return (
            named or f"they differ in their {WEIGHTS[fact]}: {ours.facts[fact]} against {plain.facts[fact]}"
        )
    alone = requests[requests["concurrency"] == 1].assign(answer=answers_of)

    def side(speculates: bool, repeat: int) -> pd.DataFrame:
        return alone[(alone["speculates"] == speculates) & (alone["repeat"] == repeat)].set_index("prompt_id")

    drafted, first, again = side(True, 0), side(False, 0), side(False, 1)
    if (drafted["prompt_tokens"] - first["prompt_tokens"]).abs().max() > 0:
        return (
            named
            or "they count other tokens in the same prompt, so their tokenizers or chat templates differ"
        )
    if not is_greedy:
        return named
    if (drafted["answer"] == first["answer"]).mean() > 0.5:  # one model under two names
        return None
    start = first["answer"].str[:1]
    unlike = (drafted["answer"].str[:1] != start) & (again["answer"].str[:1] == start)
    if unlike.sum() >= LEAST_UNLIKE_STARTS and unlike.mean() >= UNLIKE_START_SHARE:
        return named or "their greedy answers differ from the first token on, which speculation never drafts"
    return named


def _not_speculation(plain: Identity, loads: pd.DataFrame) -> str | None:
    own = loads[loads["speculates"]]
    if plain.speculates() or loads["accepted"][~loads["speculates"]].sum() > 0:
        return "the server that is named as plain speculates"
    if own["accepted"].notna().all() and not own["accepted"].any():
        return f"the speculating server {'accepted' if own['drafted'].sum() else 'drafted'} no token"
    alone = own[own["concurrency"] == 1].dropna(subset="accepted")
    first, later = (
        each["decoded_tokens"].sum() / max(1, (each["decoded_tokens"] - each["accepted"]).sum())
        for each in (alone[alone["repeat"] == 0], alone[alone["repeat"] > 0])
    )
    if first and later > REMEMBERED_TIMES * first:
        return "the speculating server drafts from its earlier answers to the same prompts, which the sweep repeats"
    return None


def has_other_clients(loads: pd.DataFrame) -> bool:
    counted = loads.dropna(subset="generated_tokens")
    return bool(counted["generated_tokens"].sum() > (1 + NOTABLE_SHARE) * counted["output_tokens"].sum())


def _other_clients(loads: pd.DataFrame) -> str | None:
    busy = [
        "speculating" if speculates else "plain"
        for speculates, own in loads.groupby("speculates")
        if any(has_other_clients(level) for _, level in own.groupby("concurrency"))
    ]
    return (
        f"the {' and the '.join(busy)} server generated tokens for other clients meanwhile" if busy else None
    )


def doubts(
    ours: Identity, plain: Identity, requests: pd.DataFrame, loads: pd.DataFrame, temperature: float
) -> Row:
    settings = [
        f"{name} is {ours.facts[name]} on the speculating one and {plain.facts[name]} on the plain one"
        for name in _differing(ours, plain, SETTINGS)
    ]
    counted = requests.dropna(subset=["cached_tokens", "prompt_tokens"])
    prompt_tokens = counted["prompt_tokens"].sum()
    return {
        "other_model": _other_model(ours, plain, requests, not temperature),
        "not_speculation": _not_speculation(plain, loads),
        "other_clients": _other_clients(loads),
        "other_settings": "; ".join(settings) or None,
        "max_num_seqs": min(filter(None, (ours.max_num_seqs(), plain.max_num_seqs())), default=None),
        "cut_pct": 100 * requests["is_cut"].mean(),
        "cached_pct": 100 * counted["cached_tokens"].sum() / prompt_tokens if prompt_tokens else None,
    }
