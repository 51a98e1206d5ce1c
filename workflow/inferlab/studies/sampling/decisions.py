"""Which sampler to deploy, with all that weakens the advice."""

from typing import NamedTuple

from inferlab.engine.settings import SamplerSettings
from inferlab.records.stamp import Stamp
from inferlab.report.decision import (
    Brief,
    Decision,
    Grave,
    Origin,
    Rank,
    Table,
    Weakness,
    files_of,
    subject_of,
)
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, estimate_of, table_of
from inferlab.report.text import code, escaped, listed
from inferlab.studies.sampling.check_decision import (
    SELDOM_PASSED_PCT,
    checked_for,
    evidence_of,
    harm_in_words,
    weaknesses_of,
    worst,
)
from inferlab.studies.sampling.checks import Outcome
from inferlab.studies.sampling.race import SIGNIFICANCE
from inferlab.studies.sampling.tables import ALL, HEALTHY

SHORT_ANSWER_TOKENS, FEW_PROMPTS = 300, 5
NOTABLE_LIKELIHOOD_NATS = 1


class Sweep(NamedTuple):
    rates: Source
    costs: Source
    populations: Source
    checks: Source
    outcome: Cited

    def samplers(self) -> dict[str, SamplerSettings]:
        """The first is the one in use."""
        return {name: SamplerSettings(**values) for name, values in self.costs.stamp["spec"]["samplers"]}

    def first(self) -> Cited:
        return self.rates.row(setting=next(iter(self.samplers())), language=ALL)

    def has_logged_length(self) -> bool:
        stated = self.swept()["spec"]["generating"]["max_new_tokens"]
        return stated is None and not self.outcome["longest_tokens"] < self.outcome["limit_tokens"]

    def swept(self) -> Stamp:
        return self.costs.ledger.stamp("sampling/swept")

    def values(self, name: str) -> str:
        return self.samplers()[name].in_words()

    def named(self, row: Cited, column: str = "setting") -> str:
        return code(self.values(row[column]))


class Finding(NamedTuple):
    brief: Brief
    answer: str
    evidence: list[str]
    weaknesses: list[Weakness]


def _costs_of(sweep: Sweep, cost: Cited) -> tuple[list[str], list[Weakness]]:
    """As evidence, and as weaknesses."""
    checked = sweep.checks.rows(setting=cost["setting"])
    evidence, weaknesses = evidence_of(checked), weaknesses_of(checked)
    if cost.has("logprob_change_nats"):
        evidence.append(
            "Where neither answer loops, the model's own log-probability of a token changes by "
            f"{cost.estimate('logprob_change', '_nats')}."
        )
    if cost["logprob_change_nats"] < -NOTABLE_LIKELIHOOD_NATS:
        weaknesses.append(
            Grave("Its answers are far less likely text", ": read some in `sampling/generations`.")
        )
    for row in sweep.populations.rows(setting=cost["setting"], population=HEALTHY):
        evidence.append(
            f"On {row.number('prompts')} prompts that did not loop in the log, {row.number('loop_pct')} of its "
            f"answers loop and {row.number('truncated_pct')} are cut off."
        )
    return evidence, weaknesses


def _rejected(sweep: Sweep) -> list[str]:
    """The settings that loop less, and that the checks did not pass."""
    sentences = []
    for cost in sweep.costs:
        harmed = worst(sweep.checks.rows(setting=cost["setting"]), Outcome.HARMS)
        if harmed and cost["fewer_loops_p"] < SIGNIFICANCE:
            sentences.append(
                f"With {sweep.named(cost)} fewer answers loop, but it harms {harm_in_words(harmed)}."
            )
    outcome = sweep.outcome
    if outcome.has("unproven") and (
        doubted := worst(sweep.checks.rows(setting=outcome["unproven"]), Outcome.OPEN)
    ):
        sentences.append(
            f"With {sweep.named(outcome, 'unproven')} fewer answers loop, but the data cannot tell whether it stays "
            f"within the margin of {outcome.number('margin_pct')} for {harm_in_words(doubted)}, and it may lose up to "
            f"{doubted.number('harm_high_pct')}. If it is harmless, showing that would take about "
            f"{outcome.number('more_check_answers')} more answers."
        )
    return sentences


def _more_checks(sweep: Sweep) -> str:
    if not sweep.outcome.has("check_pairs_advised"):
        return ""
    return f"For that, set `sampling.checks.max_pairs` to {sweep.outcome.number('check_pairs_advised')}."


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
            0, Grave(f"{rate.number('not_known')} of its answers are empty or too short to judge")
        )
    if cost["cured_prompts"] < FEW_PROMPTS:
        weaknesses.insert(
            0,
            Grave(
                f"Its gain comes from only {cost.number('cured_prompts')} prompts",
                ", and may not carry over.",
            ),
        )
    if outcome.has("milder_undecided"):
        weaknesses.append(
            f"The milder {sweep.named(outcome, 'milder_undecided')} may work too, and was not decided."
        )
    if outcome["answers"] < outcome["grid_answers"]:
        weaknesses.append("A sweep that stops at its first clear result flatters the winner's rate a little.")
    margin = outcome.number("margin_pct")
    fields, checks = cost.name("request_fields"), checked_for(sweep.checks.rows(setting=cost["setting"]))
    answer = (
        f"**Sample with {sweep.named(cost)}**, the mildest setting that is shown to help and to pass the checks: "
        f"against {sweep.named(sweep.first())}, {change}. Send the request fields {fields}."
    )
    return Finding(
        Brief(
            f"With {sweep.named(cost)} in place of {sweep.named(sweep.first())}, {change}. Less than a further "
            f"{margin} of the answers fail each of these checks: {checks}.",
            Origin.MEASURED,
            paste=fields,
            verdict=f"To cure the loops, sample with {sweep.named(cost)}",
        ),
        " ".join([answer, *_rejected(sweep), _more_checks(sweep)]).strip(),
        evidence,
        weaknesses,
    )


def _lacking(sweep: Sweep) -> tuple[str, str]:
    """What a decision would take, and how to ask for it."""
    outcome = sweep.outcome
    if len(sweep.samplers()) == 1:
        return "No other setting was tried.", "Add settings to `sampling.settings` to look for a cure."
    if not outcome.has("more_answers"):
        return "Every other setting loops more or harms the answers.", "Add others to `sampling.settings`."
    leader = sweep.named(outcome, "leader")
    hope = (
        f"If {leader} halves the loops, showing that"
        if outcome["assumes_halving"]
        else f"Deciding on {leader}"
    )
    advice = "For that, add prompts, since greedy answers do not vary."
    if outcome.has("samples_needed"):
        advice = f"For that, set `sampling.samples` to at least {outcome.number('samples_needed')}."
    return f"{hope} would take about {outcome.number('more_answers')} more answers.", advice


def _not_cured(sweep: Sweep, population: str) -> Finding:
    first, outcome = sweep.first(), sweep.outcome
    name, advice = sweep.named(first), ""
    if 2 * first["not_known"] > first["generations"] and not first["loop_pct"] > 0:
        verdict = "It is not known whether the model loops"
        found = (
            f"{outcome.number('too_short')} of {first.number('generations')} answers are too short to tell"
        )
        advice = "Raise `sampling.max_new_tokens`."
        if outcome["empty"] > outcome["too_short"]:
            found = f"{outcome.number('empty')} of {first.number('generations')} answers are empty"
            advice = (
                "If hidden reasoning took their tokens, raise `sampling.max_new_tokens` or switch it off."
            )
        found += ", so loops cannot be judged."
    elif not first["loop_pct"]:
        verdict = f"Keep {name}"
        found = (
            f"With {name}, no loop was seen in {first.number('judged')} answers{population}, so at most "
            f"{first.number('loop_high_pct')} loop."
        )
    else:
        rejected = _rejected(sweep)
        verdict = "No setting is shown to cure the loops" + " without harm" * bool(rejected)
        is_unproven = rejected and outcome.has("unproven")
        lacking, advice = ("", _more_checks(sweep)) if is_unproven else _lacking(sweep)
        share = first.estimate("loop", "_pct")
        looping = f"With {name}, {share} of the answers loop{population}, and no cure is shown."
        found = " ".join([looping, *rejected, lacking]).strip()
    evidence = f"Measured on {outcome.number('answers')} answers to {outcome.number('prompts')} prompts."
    return Finding(
        Brief(found, Origin.MEASURED, verdict=verdict),
        f"**{verdict}.** {found} {advice}".strip(),
        [evidence],
        ["It holds for the settings that were tried and the prompts that were asked."],
    )


def _weaknesses(sweep: Sweep, file: Cited) -> list[Weakness]:
    first, outcome = sweep.first(), sweep.outcome
    weaknesses: list[Weakness] = []
    if first.has("loop_pct") and first["not_known"]:
        weaknesses.append(
            f"{first.number('not_known')} answers are empty or too short to judge, and are left out."
        )
    # A limit that the log gave is the one that its answers ran into.
    enough = file["logged_tokens"] if file.has("logged_tokens") else SHORT_ANSWER_TOKENS
    is_short = outcome["longest_tokens"] < enough and not (
        file.has("logged_tokens") and sweep.has_logged_length()
    )
    if first.has("loop_pct") and is_short and first["truncated_pct"]:
        weaknesses.append(
            Grave(
                f"Answers were cut at {outcome.number('longest_tokens')} tokens",
                ", before a later loop would show. Raise `sampling.max_new_tokens`.",
            )
        )
    if outcome["reasoning_only"]:
        weaknesses.append(Grave(f"{outcome.number('reasoning_only')} answers never got past their reasoning"))
    if (cost := sweep.costs.row(setting=first["setting"]))["tool_calls_valid_pct"] < SELDOM_PASSED_PCT:
        weaknesses.append(
            Grave(
                f"Only {cost.number('tool_calls_valid_pct')} of the chats with tools got valid calls",
                " with the setting in use. Check the server's tool parser and chat template: llama.cpp drops tools "
                "that a template lacks.",
            )
        )
    flavor = sweep.costs.stamp["spec"]["flavor"]
    if file["with_forced_calls"] and flavor in ("inferlab", "ollama"):
        weaknesses.append(
            f"{file.number('with_forced_calls')} chats force a tool call, which this engine cannot enforce."
        )
    if file["with_response_format"] and flavor == "inferlab":
        weaknesses.append(
            f"{file.number('with_response_format')} chats have a `response_format`, which this engine cannot enforce."
        )
    if file["skipped"]:
        first_skipped = (
            f"described in {file.place()}" if file.withholds("first_skipped") else file.quote("first_skipped")
        )
        weaknesses.append(
            f"{file.number('skipped')} chats were left out of the sweep. The first is {first_skipped}."
        )
    if skipped := sweep.costs.stamp["spec"]["skipped"]:
        weaknesses.append(
            f"These default settings were skipped, since the server lacks them: {listed(map(code, skipped))}."
        )
    return weaknesses


def _settings_table(sweep: Sweep) -> Table:
    columns: dict[str, Column] = {
        "Setting": sweep.named,
        "Answers": "generations",
        "Loop": estimate_of("loop", "_pct"),
        "Outcome": lambda row: escaped(sweep.costs.row(setting=row["setting"])["standing"]),
    }
    return table_of(sweep.rates.rows(language=ALL), columns)


def sampler_decision(sweep: Sweep, file: Cited) -> Decision:
    population = ", in a sample that favours prompts which looped" if len(sweep.populations.frame) else ""
    winner = next(iter(sweep.costs.rows(recommended=True)), None)
    found = _cured(sweep, winner, population) if winner else _not_cured(sweep, population)
    if population:
        found.evidence.append(
            "The sweep favours prompts that looped in the log, so its rates are not those of all traffic."
        )
    if sweep.outcome.has("limit_tokens"):
        found.evidence.append(f"An answer could have up to {sweep.outcome.number('limit_tokens')} tokens.")
    swept = sweep.swept()
    return Decision(
        question="Which sampler?",
        subject=subject_of(swept, files_of(swept, "the prompts")),
        brief=found.brief._replace(rank=Rank.ORDER, table=_settings_table(sweep)),
        answer=found.answer,
        evidence=found.evidence,
        weaknesses=[*found.weaknesses, *_weaknesses(sweep, file)],
        rests_on=["sampling/generations", "sampling/checks"],
    )
