"""How often a log loops, and which sampler to deploy, each with all that weakens it."""

from typing import NamedTuple

from inferlab.engine.settings import SamplerSettings
from inferlab.formats.prompts import NO_CATEGORY, NO_LANGUAGE
from inferlab.report.decision import Brief, Decision, Origin, Subject, files_of, subject_of
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import code, listed
from inferlab.studies.sampling.tables import ALL, HEALTHY

SHORT_ANSWER_TOKENS, FEW_PROMPTS, FEW_JSON_ANSWERS = 300, 5, 10
NOTABLE_LIKELIHOOD_NATS = 1
UNSTATED = (NO_LANGUAGE, NO_CATEGORY)


class Sweep(NamedTuple):
    rates: Source
    costs: Source
    populations: Source
    outcome: Cited

    def samplers(self) -> dict[str, SamplerSettings]:
        """The first is the one in use."""
        return {name: SamplerSettings(**values) for name, values in self.costs.stamp["spec"]["samplers"]}

    def first(self) -> Cited:
        return self.rates.row(setting=next(iter(self.samplers())), language=ALL)

    def values(self, name: str) -> str:
        return self.samplers()[name].in_words()

    def named(self, row: Cited, column: str = "setting") -> str:
        return code(self.values(row[column]))


class Finding(NamedTuple):
    brief: Brief
    answer: str
    evidence: list[str]
    weaknesses: list[str]


def log_decision(rates: Source) -> Decision:
    overall = rates.row(by=ALL)
    sentence = "No logged answer is long enough to tell whether it loops."
    if overall.has("loop_pct"):
        sentence = f"Of {overall.number('judged')} logged answers, {overall.estimate('loop', '_pct')} loop."
    answer = f"**{sentence}**"
    for by in ("language", "category"):
        if groups := [row for row in rates.rows(by=by) if row["looping"] and row["group"] not in UNSTATED]:
            worst = max(groups, key=lambda row: row["loop_low_pct"])
            group = f"of {worst.place()}" if worst.withholds("group") else worst.name("group")
            answer += f" In the {by} {group}, {worst.estimate('loop', '_pct')} do."
    weaknesses = ["Where the log gives no finish reason, a loop is told from a refrain by its text alone."]
    if overall["not_known"]:
        weaknesses.append(
            f"**{overall.number('not_known')} answers are empty or too short to judge**, and are left out."
        )
    return Decision(
        question="How often do the logged answers loop?",
        subject=Subject("The logged model", "its server", files_of(rates.stamp, "the log")),
        brief=Brief(sentence, Origin.MEASURED),
        answer=answer,
        evidence=["It is read off every answer in the log, and nothing was generated."],
        weaknesses=weaknesses,
        rests_on=[rates.name],
    )


def _costs_of(sweep: Sweep, cost: Cited) -> tuple[list[str], list[str]]:
    """As evidence, and as weaknesses."""
    evidence, weaknesses = [], []
    if cost.has("json_valid_pct"):
        evidence.append(
            f"Of {cost.number('json_answers')} answers that should be JSON, {cost.number('json_valid_pct')} are, "
            f"against {cost.number('first_json_valid_pct')} before."
        )
    if cost["json_answers"] < FEW_JSON_ANSWERS:
        weaknesses.append("Too few prompts have the category `json` to show that it keeps JSON intact.")
    if cost.has("logprob_change_nats"):
        evidence.append(
            "Where neither answer loops, the model's own log-probability of a token changes by "
            f"{cost.estimate('logprob_change', '_nats')}."
        )
    if cost["logprob_change_nats"] < -NOTABLE_LIKELIHOOD_NATS:
        weaknesses.append("**Its answers are far less likely text:** read some in `sampling/generations`.")
    for row in sweep.populations.rows(setting=cost["setting"], population=HEALTHY):
        evidence.append(
            f"On {row.number('prompts')} prompts that did not loop in the log, {row.number('loop_pct')} of its "
            f"answers loop and {row.number('truncated_pct')} are cut off."
        )
    return evidence, weaknesses


def _cured(sweep: Sweep, cost: Cited, population: str) -> Finding:
    rate, outcome = sweep.rates.row(setting=cost["setting"], language=ALL), sweep.outcome
    change = (
        f"loops fall from {rate.estimate('first_loop', '_pct')} to {rate.estimate('loop', '_pct')} of the "
        f"answers{population}"
    )
    evidence, weaknesses = _costs_of(sweep, cost)
    evidence.insert(
        0,
        f"In {cost.number('pairs')} pairs with the same prompt and seed, it cured {cost.number('cured')} loops and "
        f"caused {cost.number('newly_looping')} (p = {cost.number('fewer_loops_p')}, allowing for every look and "
        f"every setting). The sweep took {outcome.number('answers')} of the {outcome.number('grid_answers')} answers "
        "of the full grid.",
    )
    if rate["not_known"]:
        weaknesses.insert(
            0, f"**{rate.number('not_known')} of its answers are empty or too short to judge.**"
        )
    if cost["cured_prompts"] < FEW_PROMPTS:
        weaknesses.insert(
            0, f"**Its gain comes from only {cost.number('cured_prompts')} prompts**, and may not carry over."
        )
    if outcome.has("milder_undecided"):
        weaknesses.append(
            f"The milder {sweep.named(outcome, 'milder_undecided')} may work too, and was not decided."
        )
    if outcome["answers"] < outcome["grid_answers"]:
        weaknesses.append("A sweep that stops at its first clear result flatters the winner's rate a little.")
    weaknesses.append("**Quality was not judged.**")
    fields = cost.name("request_fields")
    return Finding(
        Brief(
            f"In place of {sweep.named(sweep.first())}, sample with {fields}: {change}.",
            Origin.MEASURED,
        ),
        f"**Sample with {sweep.named(cost)}**, the mildest setting that is shown to help: against "
        f"{sweep.named(sweep.first())}, {change}. Send the request fields {fields}.",
        evidence,
        weaknesses,
    )


def _lacking(sweep: Sweep) -> str:
    outcome = sweep.outcome
    if len(sweep.samplers()) == 1:
        return "Add settings to `sampling.settings` to look for a cure."
    if not outcome.has("more_answers"):
        return (
            "Every other setting loops more, breaks JSON or gives empty answers, so add others to "
            "`sampling.settings`."
        )
    leader = sweep.named(outcome, "leader")
    hope = (
        f"If {leader} halves the loops, showing that"
        if outcome["assumes_halving"]
        else f"Deciding on {leader}"
    )
    advice = "add prompts, since greedy answers do not vary"
    if outcome.has("samples_needed"):
        advice = f"set `sampling.samples` to at least {outcome.number('samples_needed')}"
    return f"{hope} would take about {outcome.number('more_answers')} more answers: {advice}."


def _not_cured(sweep: Sweep, population: str) -> Finding:
    first, outcome = sweep.first(), sweep.outcome
    name = sweep.named(first)
    if 2 * first["not_known"] > first["generations"] and not first["loop_pct"] > 0:
        lead = "It is not known whether the model loops"
        cause = (
            f"{outcome.number('too_short')} of {first.number('generations')} answers are too short to tell"
        )
        advice = "Raise `sampling.max_new_tokens`."
        if outcome["empty"] > outcome["too_short"]:
            cause = f"{outcome.number('empty')} of {first.number('generations')} answers are empty"
            advice = (
                "If hidden reasoning took their tokens, raise `sampling.max_new_tokens` or switch it off."
            )
        rest = f"{cause}. {advice}"
    elif not first["loop_pct"]:
        lead = f"Keep {name}"
        rest = (
            f"no loop was seen in {first.number('judged')} answers{population}, so at most "
            f"{first.number('loop_high_pct')} loop."
        )
    else:
        lead = "No setting is shown to cure the loops"
        rest = (
            f"{first.estimate('loop', '_pct')} of the answers{population} loop with {name}. {_lacking(sweep)}"
        )
    evidence = f"Measured on {outcome.number('answers')} answers to {outcome.number('prompts')} prompts."
    return Finding(Brief(f"{lead}: {rest}", Origin.MEASURED), f"**{lead}:** {rest}", [evidence], [])


def _weaknesses(sweep: Sweep, file: Cited) -> list[str]:
    first, outcome, weaknesses = sweep.first(), sweep.outcome, []
    if first.has("loop_pct") and first["not_known"]:
        weaknesses.append(
            f"{first.number('not_known')} answers are empty or too short to judge, and are left out."
        )
    if first.has("loop_pct") and outcome["longest_tokens"] < SHORT_ANSWER_TOKENS and first["truncated_pct"]:
        weaknesses.append(
            f"**Answers were cut at {outcome.number('longest_tokens')} tokens**, before a later loop would show. "
            "Raise `sampling.max_new_tokens`."
        )
    if outcome["reasoning_only"]:
        weaknesses.append(f"**{outcome.number('reasoning_only')} answers never got past their reasoning.**")
    if file["with_tools"]:
        weaknesses.append(
            f"{file.number('with_tools')} chats call tools. Their calls and results were sent as text, without the "
            "tools' definitions."
        )
    if file["skipped"]:
        first_skipped = (
            f"described in {file.place()}" if file.withholds("first_skipped") else file.quote("first_skipped")
        )
        weaknesses.append(f"{file.number('skipped')} chats were left out. The first is {first_skipped}.")
    if skipped := sweep.costs.stamp["spec"]["skipped"]:
        weaknesses.append(
            f"These default settings were skipped, since the server lacks them: {listed(map(code, skipped))}."
        )
    return weaknesses


def sampler_decision(sweep: Sweep, file: Cited) -> Decision:
    population = " to the log's chosen prompts" if len(sweep.populations.frame) else ""
    winner = next(iter(sweep.costs.rows(recommended=True)), None)
    found = _cured(sweep, winner, population) if winner else _not_cured(sweep, population)
    if population:
        found.evidence.append(
            "The sweep favours prompts that looped in the log, so its rates are not those of all traffic."
        )
    swept = sweep.costs.ledger.stamp("sampling/swept")
    return Decision(
        question="Which sampler?",
        subject=subject_of(swept, files_of(swept, "the prompts")),
        brief=found.brief,
        answer=found.answer,
        evidence=found.evidence,
        weaknesses=[*found.weaknesses, *_weaknesses(sweep, file)],
        rests_on=["sampling/generations"],
    )
