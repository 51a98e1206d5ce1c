"""The prompts on which a cure must do no harm, in pools. Every setting goes through a pool in the same order."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from inferlab.formats.chats import Chat, Turn
from inferlab.formats.items import Item
from inferlab.formats.prompts import NO_CATEGORY, NO_LANGUAGE, Prompt
from inferlab.studies.sampling.computed_prompts import (
    Asked,
    json_prompt,
    prompt_of_item,
    prompt_with_a_result,
)
from inferlab.studies.sampling.expectations import (
    FINISHED,
    RIGHT,
    SAME_LANGUAGE,
    VALID_CALLS,
    VALID_JSON,
    Expected,
)
from inferlab.studies.sampling.lengths import Length, length_of
from inferlab.studies.sampling.plan import Cell, expectation, population_of, seed_of, shuffled
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.tables import AT_RISK

LEAST_TOKENS = 192  # in which the longest of the computed answers ends
OWN_JSON, OWN_TOOLS = "your prompts for JSON", "your chats with tools"
OWN_PROSE, OWN_OTHERS, OWN_ITEMS = "your prompts for prose", "your other prompts", "your items"
COMPUTED_JSON, COMPUTED_RESULTS = "computed prompts for JSON", "computed questions"
CHECKS_OF = {
    OWN_JSON: (VALID_JSON, FINISHED),
    OWN_TOOLS: (VALID_CALLS, FINISHED),
    OWN_PROSE: (SAME_LANGUAGE, FINISHED),
    OWN_OTHERS: (FINISHED,),
    COMPUTED_JSON: (VALID_JSON,),
    OWN_ITEMS: (RIGHT,),
    COMPUTED_RESULTS: (RIGHT,),
}
Pools = dict[str, list[tuple[Prompt, Expected]]]


class PoolSize(NamedTuple):
    cells: int
    prompts: int
    """Where they are fewer, they are asked again with other seeds."""


def _cells(asked: Sequence[tuple[Prompt, Expected]], count: int, seed: int, length: Length) -> list[Cell]:
    cells = []
    for place in range(count if asked else 0):
        sample, (prompt, expected) = place // len(asked), asked[place % len(asked)]
        # Not the sweep's seeds: a cure was picked for its luck with those.
        cells.append(Cell(prompt, sample, seed_of(seed, f"check/{sample}", prompt), length, expected))
    return cells


def _as_prompts(pool: str, asked: Sequence[Asked]) -> list[tuple[Prompt, Expected]]:
    return [
        (
            Prompt(str(number), Chat((Turn("user", text),)), NO_CATEGORY, NO_LANGUAGE, f"{pool}, {number}"),
            expected,
        )
        for number, (text, expected) in enumerate(asked, 1)
    ]


def _pool_of(expected: Expected) -> str:
    if expected.needs_call:
        return OWN_TOOLS
    return OWN_JSON if expected.is_json else OWN_PROSE if expected.prose else OWN_OTHERS


def _own_pools(prompts: Sequence[Prompt], seed: int, count: int) -> Pools:
    """Prompts that looped only stand in, since what a cure mends on them would hide what it breaks on the others."""
    pools: Pools = defaultdict(list)
    stand_ins: Pools = defaultdict(list)
    for prompt in shuffled(prompts, seed):
        name = _pool_of(expected := expectation(prompt))
        if len(pools.get(name, ())) < count:
            (stand_ins if population_of(prompt) == AT_RISK else pools)[name].append((prompt, expected))
        if expected.schemas and not expected.needs_call:
            stand_ins[OWN_TOOLS].append((prompt, expected))
    if pools:
        stand_ins.pop(OWN_OTHERS, None)
    return {name: own[:count] for name, own in (stand_ins | pools).items()}


def plan_checks(
    prompts: Sequence[Prompt], items: Sequence[Item], generating: Generating, swept: Length, count: int
) -> dict[str, list[Cell]]:
    """`count` cells in each pool that has any prompt."""
    seed, pools = generating.seed, {}
    for name, asked in _own_pools(prompts, seed, count).items():
        own = length_of([prompt.chat for prompt, _ in asked], generating.max_new_tokens)
        pools[name] = _cells(asked, count, seed, max(own, swept))
    computed: dict[str, Callable[[int, int], Asked]] = {COMPUTED_JSON: json_prompt}
    if not items:
        computed[COMPUTED_RESULTS] = prompt_with_a_result
    questions = {name: [make(number, seed) for number in range(count)] for name, make in computed.items()}
    questions[OWN_ITEMS] = list(map(prompt_of_item, Random(seed).sample(items, min(count, len(items)))))
    length = Length(max(LEAST_TOKENS, swept.tokens), is_stated=False)
    pools |= {
        name: _cells(_as_prompts(name, asked), count, seed, length) for name, asked in questions.items()
    }
    return {name: pools[name] for name in CHECKS_OF if pools.get(name)}


def sizes_of(pools: dict[str, list[Cell]]) -> dict[str, PoolSize]:
    return {
        name: PoolSize(len(cells), sum(cell.sample == 0 for cell in cells)) for name, cells in pools.items()
    }
