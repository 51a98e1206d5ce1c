"""Drawing a token for every sequence of a batch, each with its own settings and random stream.

Logits are [sequences, vocabulary]. A stage drops a token by setting its logit to minus infinity.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from inferlab.engine.penalties import Amounts, History, Tokens
from inferlab.engine.temperature import GREEDY_BELOW

if TYPE_CHECKING:
    from inferlab.engine.settings import SamplerSettings


class SamplerState:
    """One uniform draw per token, on the host: neither the batch nor the device can change the stream."""

    def __init__(
        self,
        settings: "SamplerSettings",
        prompt: Sequence[int],
        seed: int,
        breakers: frozenset[int] = frozenset(),
    ) -> None:
        self.settings, self.history = settings, History(prompt, settings, breakers)
        self.stream, self.order = random.Random(seed), settings.order or "vllm"


States = Sequence[SamplerState]


def _send(values: object, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    host = torch.tensor(values, dtype=dtype or like.dtype)
    return host.pin_memory().to(like.device, non_blocking=True) if like.is_cuda else host


def _column(states: States, name: str, like: Tensor) -> Tensor:
    return _send([[getattr(state.settings, name)] for state in states], like)


def _places(tokens: Sequence[Tokens], like: Tensor) -> tuple[Tensor, Tensor]:
    rows = np.repeat(np.arange(len(tokens)), [len(each) for each in tokens])
    return _send(rows, like, torch.long), _send(np.concatenate(tokens), like, torch.long)


def _subtract(logits: Tensor, changes: Sequence[tuple[Tokens, Amounts]]) -> Tensor:
    tokens, amounts = zip(*changes, strict=True)
    if not any(map(len, tokens)):
        return logits
    return logits.index_put(_places(tokens, logits), -_send(np.concatenate(amounts), logits), accumulate=True)


def _penalties(logits: Tensor, states: States) -> Tensor:
    repeated = [state.history.repeated() for state in states]
    if any(map(len, repeated)):
        places = _places(repeated, logits)
        seen, factor = logits[places], _column(states, "repetition_penalty", logits)[places[0], 0]
        logits = logits.index_put(places, torch.where(seen > 0, seen / factor, seen * factor))
    return _subtract(logits, [state.history.counted() for state in states])


def _dry(logits: Tensor, states: States) -> Tensor:
    return _subtract(logits, [state.history.dry() for state in states])


def _temperature(logits: Tensor, states: States) -> Tensor:
    greedy = [state.settings.is_greedy for state in states]
    if any(greedy):
        best = torch.full_like(logits, -torch.inf).scatter_(1, logits.argmax(-1, keepdim=True), 0)
        logits = torch.where(_send(greedy, logits, torch.bool)[:, None], best, logits)
    if all(state.settings.temperature == 1 for state in states):
        return logits
    return logits / _column(states, "temperature", logits).clamp(min=GREEDY_BELOW)


def _keep_from(logits: Tensor, lowest: Tensor) -> Tensor:
    return logits.masked_fill(logits < lowest, -torch.inf)


def _ascending(logits: Tensor) -> Tensor:
    # Only the values are needed, and numpy's vectorised sort is over ten times torch's on a CPU.
    return logits.sort(-1).values if logits.is_cuda else torch.from_numpy(np.sort(logits.numpy(), -1))


def _top_k(logits: Tensor, states: States) -> Tensor:
    if all(state.settings.top_k <= 0 for state in states):
        return logits
    size = logits.shape[1]
    dropped = [[max(0, size - state.settings.top_k) if state.settings.top_k > 0 else 0] for state in states]
    return _keep_from(logits, _ascending(logits).gather(1, _send(dropped, logits, torch.long)))


def _top_p(logits: Tensor, states: States) -> Tensor:
    if all(state.settings.top_p == 1 for state in states):
        return logits
    ascending, tail = _ascending(logits), 1 - _column(states, "top_p", logits)
    dropped = torch.searchsorted(ascending.softmax(-1).cumsum(-1), tail, right=True) * (tail > 0)
    return _keep_from(logits, ascending.gather(1, dropped.clamp(max=logits.shape[1] - 1)))


def _min_p(logits: Tensor, states: States) -> Tensor:
    if not any(state.settings.min_p for state in states):
        return logits
    return _keep_from(logits, logits.amax(-1, keepdim=True) + _column(states, "min_p", logits).log())


ORDERS: dict[str, list[Callable[[Tensor, States], Tensor]]] = {
    "vllm": [_penalties, _dry, _temperature, _min_p, _top_k, _top_p],
    "llama.cpp": [_penalties, _dry, _top_k, _top_p, _min_p, _temperature],
}


def stages(logits: Tensor, states: States) -> Iterator[tuple[str, Tensor]]:
    """The logits after each stage that is switched on. The states share one order."""
    for stage in ORDERS[states[0].order]:
        if (after := stage(logits, states)) is not logits:
            yield stage.__name__.lstrip("_"), (logits := after)


def _chances(logits: Tensor, states: States) -> Tensor:
    for _, after in stages(logits, states):
        logits = after
    return logits.softmax(-1)


def uniforms(states: States, like: Tensor) -> Tensor:
    """[sequences, 1], in (0, 1], each from its own stream."""
    return _send([[1 - state.stream.random()] for state in states], like, torch.float64)


def draw_from(weights: Tensor, states: States) -> Tensor:
    cumulative = weights.cumsum(-1, dtype=torch.float64)
    # The first place to reach it is never a token of no probability.
    return torch.searchsorted(cumulative, uniforms(states, cumulative) * cumulative[:, -1:])[:, 0]


def _likeliest(logits: Tensor) -> Tensor:
    # On a CPU, numpy's vectorised argmax is several times as fast as torch's.
    return logits.argmax(-1) if logits.is_cuda else torch.from_numpy(logits.numpy().argmax(-1))


def _draw(logits: Tensor, states: States) -> Tensor:
    if all(state.settings.is_greedy for state in states):
        return _likeliest(_dry(_penalties(logits, states), states))
    return draw_from(_chances(logits, states), states)


def _by_order(
    function: Callable[[Tensor, States], Tensor], logits: Tensor, states: States, result: Tensor
) -> Tensor:
    for order in ORDERS:
        rows = [row for row, state in enumerate(states) if state.order == order]
        if len(rows) == len(states):
            return function(logits, states)
        if rows:
            index = _send(rows, logits, torch.long)
            result[index] = function(logits[index], [states[row] for row in rows])
    return result


def distribution(logits: Tensor, states: States) -> Tensor:
    """The probabilities that `sample` draws from."""
    return _by_order(_chances, logits, states, torch.empty_like(logits))


def sample(logits: Tensor, states: States) -> Tensor:
    """Token ids [sequences], still on the device. The caller appends them to the histories."""
    return _by_order(_draw, logits, states, logits.new_empty(len(states), dtype=torch.long))
