"""Whether a router, separate pools or another engine would be cheaper, for the first page."""

from collections.abc import Iterator

from inferlab.planning.alike import BLIND_ROUTERS
from inferlab.planning.settings import Plan
from inferlab.planning.wording import POOLS, ROUTER, ROUTER_TITLES, title_of
from inferlab.report.ledger import Cited, Source
from inferlab.studies.plan.fleet_words import fleet_of

NOUNS = {ROUTER: "a cache- and load-aware router", POOLS: "separate prefill and decode pools"}


def noun_of(change: str) -> str:
    return NOUNS.get(change) or title_of({"change": change})


def _cheaper(options: list[Cited], compared: list[Cited]) -> list[Cited]:
    """A change may also make another GPU's fleet the cheapest. Without prices, any saving counts."""
    best, saving = options[0], [row for row in compared if row.has("saved_gpus")]
    if not best["is_recommended"]:
        return saving
    if best.has("fixed_gpus") or not best.has("cost_per_hour"):
        return sorted((row for row in saving if row["gpu"] == best["gpu"]), key=lambda row: row["gpus"])
    cheaper = [
        row for row in saving if row.has("cost_per_hour") and row["cost_per_hour"] < best["cost_per_hour"]
    ]
    return sorted(cheaper, key=lambda row: row["cost_per_hour"])[:1]


def cheaper_change(options: list[Cited], architectures: Source) -> str:
    """For the verdict, which must not name a fleet as if none were cheaper."""
    if not (cheaper := _cheaper(options, architectures.rows())):
        return ""
    return f", or {fleet_of(cheaper[0])} with {noun_of(cheaper[0]['change'])}"


def _one_change_at_a_time(options: list[Cited], architectures: Source) -> Iterator[str]:
    best, no_saving, untried = options[0], list[str](), list[str]()
    when = " in the busiest hour" * best.has("fixed_gpus")
    for change in dict.fromkeys(architectures.frame["change"]):
        if cheaper := _cheaper(options, architectures.rows(change=change)):
            is_costed = cheaper[0].has("cost_per_month") and not when
            cost = f", for {cheaper[0].number('cost_per_month')} per month" if is_costed else ""
            fleets = " or ".join(map(fleet_of, cheaper))
            yield f"With {noun_of(change)}, {fleets} would do{when}{cost}."
        elif change in NOUNS:
            is_untried = architectures.row(gpu=best["gpu"], change=change).has("reason")
            (untried if is_untried else no_saving).append(NOUNS[change])
    if saving := _cheaper(options, architectures.rows()):
        yield (
            f"That holds with a probability of at least {best.number('confidence_pct')}. Only the one change was "
            f"tried, so a full search may find fewer than {saving[0].number('gpus')} GPUs."
        )
    if no_saving:
        yield f"Adding {' or '.join(no_saving)} would not be cheaper, within the simulation's error."
    if NOUNS[ROUTER] in no_saving and not architectures.frame["shares_prefixes"].any():
        yield "The traffic as it was given has no shared prefixes for a router to use."
    if untried:
        yield f"This fleet could not be simulated with {' or '.join(untried)}."


def _searched_both_ways(best: Cited, plan: Plan) -> Iterator[str]:
    """A plan that sweeps the router or the pools has its answer in the option itself."""
    routers = [each.routing for each in plan.deployments()]
    has_it = {ROUTER: best["routing"] not in BLIND_ROUTERS, POOLS: best.has("prefill_replicas")}
    searched = {
        ROUTER: {each not in BLIND_ROUTERS for each in routers},
        POOLS: {each.prefill is not None for each in plan.deployments()},
    }
    for change, noun in NOUNS.items():
        without = f"without_{change}_gpus"
        if change == ROUTER and has_it[change]:
            noun = ROUTER_TITLES.get(best["routing"]) or best["routing"].replace("_", "-") + " routing"
        if not has_it[change]:
            if True in searched[change]:
                yield f"The search also tried {noun}, which would not be cheaper."
        elif best.has(without):
            as_many = "no more" if best[without] <= best["gpus"] else best.number(without)
            yield f"It uses {noun}, without which it would take {as_many} GPUs."
        elif False in searched[change] and not plan.states_replicas():
            yield f"It uses {noun}, without which no fleet was found."
        elif change == ROUTER:
            yield f"It uses {noun}."


def architecture_answer(plan: Plan, options: list[Cited], architectures: Source) -> str:
    return " ".join([*_searched_both_ways(options[0], plan), *_one_change_at_a_time(options, architectures)])
