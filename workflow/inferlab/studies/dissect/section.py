from dataclasses import replace

from inferlab.report.decision import Brief, Decision, Grave, Origin, Subject, Weakness, files_of, subject_of
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.report.text import code, listed, model_name
from inferlab.studies.dissect.figures import case_figure
from inferlab.studies.dissect.redaction import redacted_issue, unnamed_part
from inferlab.studies.dissect.tables import PREVIEW_TOKENS, PREVIEW_VALUES

METHOD = (
    "Tokens come from the model's own tokenizer and chat template, sizes from its config, and the first token "
    "from its real logits. Latency is the latency model's estimate, with a 90% interval, or else follows from "
    "rates that the case gives. A rule that could not be evaluated does not pass."
)
QUANTITIES = {
    "ttft": "TTFT alone",
    "last_ttft": "TTFT of the last, if the batch arrives at once",
    "decode": "Decode time",
}
TOPICS = {
    "min_prompt_tokens": "the shortest prompt",
    "max_prompt_tokens": "the longest prompt",
    "max_entropy_bits": "the first token's entropy",
    "max_ttft_s": "TTFT",
    "max_kv_cache_gib": "the KV cache's size",
    "fits_context": "the context length",
    "fits_memory": "GPU memory",
    "min_contract_pass_pct": "the answers' format",
    "expected_first_token": "the first token",
}
MOST_PARTS, EXAMPLE_CHARACTERS = 40, 200
METRICS = [
    Metric("dissect/*", (), "gate_valid", exact=True),
    Metric("dissect/*", (), "prompt_tokens", better="same", exact=True),
    Metric("dissect/*", (), "kv_cache", "_bytes", "lower", exact=True),
    Metric("dissect/*", (), "contract_pass", "_pct"),
    Metric("dissect/*/rules", ("rule",), "passed", exact=True),
    Metric("dissect/*/latency", ("quantity",), "predicted", "_s", "lower"),
    Metric("dissect/*/latency", ("quantity",), "measured", "_s", "lower"),
]


def _weaknesses(case: Cited, facts: Cited, rules: Source, latency: Source) -> list[Weakness]:
    weaknesses: list[Weakness] = []
    if case["prompt_tokens_given"]:
        weaknesses.append("Its length is as the case gives it, not counted.")
    elif facts.has("no_tokenizer"):
        weaknesses.append(f"Its tokens were not counted: {facts.quote('no_tokenizer')}.")
    if rules.rows(rule="max_ttft_s") and case["batch"] > 1:
        weaknesses.append("The TTFT is of a request alone on the server.")
    if rules.rows(rule="max_ttft_s") and case.has("latency_note"):
        weaknesses.append(f"On its predicted latency: {case.quote('latency_note')}.")
    if latency.rows(source="given"):
        weaknesses.append(Grave("Its speeds are given, not measured"))
    if rules.rows(rule="fits_memory"):
        weaknesses.append(
            "What fits in memory is an estimate, from what vLLM leaves for the KV cache. It assumes that "
            f"{case.quote('assumed')}."
        )
    if case.has("warning"):
        weaknesses.append(f"Note that {case.quote('warning')}.")
    return weaknesses


def _topics(rules: list[Cited]) -> str:
    return listed(TOPICS[rule["rule"]] for rule in rules)


def _decision(case: Cited, facts: Cited, rules: Source, latency: Source) -> Decision:
    request = f"The request {case.name('case')}"
    if case.has("prompt_tokens"):
        request += f", of {case.number('prompt_tokens')} tokens,"
    if broken := rules.rows(passed=False):
        names = listed(rule.name("rule") for rule in broken)
        verdict = "The request breaks its policy"
        answer, sentence = f"**No:** it breaks {names}.", f"{request} breaks its policy on {_topics(broken)}."
        evidence = [rule.quote("issue", redacted_issue) for rule in broken]
    elif len(rules.frame):
        verdict = "The request meets its policy"
        answer, sentence = "**Yes.**", f"{request} meets its case's limits."
        evidence = [f"It meets {listed(rule.name('rule') for rule in rules)}."]
    else:
        verdict = "The request has no policy to meet"
        answer, sentence = "**It has no rules.**", f"{request} has no policy to meet."
        evidence = ["Give the case a `policy`."]
    ledger, stamp = case.source.ledger, case.source.stamp
    timings = stamp["spec"]["case"]["deployment"]["timings"]
    rests_on = [f"dissect/{case['case']}/times"] if ledger.has(f"dissect/{case['case']}/times") else []
    if timings:
        rests_on.append(ledger.priced_by(timings))
    hardware = "the hardware that its case describes"
    if timings or not case.has("not_run"):
        hardware = subject_of(ledger.stamp(rests_on[-1]), "").hardware
    return Decision(
        question=f"Does {case.name('case')} pass its policy?",
        subject=Subject(code(model_name(case["model"])), hardware, files_of(stamp, "the case")),
        brief=Brief(sentence, Origin.ESTIMATED if case.has("not_run") else Origin.BOTH, verdict=verdict),
        answer=answer,
        evidence=evidence,
        weaknesses=_weaknesses(case, facts, rules, latency),
        rests_on=rests_on,
    )


def _length(case: Cited) -> str:
    if not case.has("prompt_tokens"):
        return ""
    given = ", as the case gives it" if case["prompt_tokens_given"] else ""
    text = f" Its prompt has {case.number('prompt_tokens')} tokens{given}"
    if case.has("fits_context"):
        text += (
            f", which with {case.number('output_tokens')} of output "
            f"{'fits' if case['fits_context'] else '**does not fit**'} a context of {case.number('context_limit')}"
        )
    return f"{text}."


def _finding(case: Cited, facts: Cited) -> str:
    active = (
        f", {case.number('active_parameters')} of them active"
        if case["active_parameters"] < case["parameters"]
        else ""
    )
    text = (
        f"**{case.name('case')}** is on a {facts.name('family')} model of {case.number('parameters')} parameters"
        f"{active}. Positions: {facts.quote('position_encoding')}. Norms: {facts.quote('normalisation')}. "
        f"Feed-forward: {facts.quote('feed_forward')}."
    )
    if facts.has("gqa_ratio"):
        text += f" Query heads for each KV head: {facts.number('gqa_ratio')}."
    text += _length(case)
    if case.has("contract_pass_pct"):
        text += (
            f" Of {case.number('answers')} answers, {case.estimate('parsed', '_pct')} are JSON and "
            f"{case.estimate('contract_pass', '_pct')} meet the contract."
        )
    if case.has("speculation_speedup"):
        text += (
            f" With α = {case.number('alpha')}, speculation would decode an estimated "
            f"{case.number('speculation_speedup')} as fast: {case.quote('speculation_note')}."
        )
    return text


def _caveats(case: Cited, facts: Cited) -> list[str]:
    name = case.name("case")
    notes = [
        (facts, "no_tokenizer", f"The tokens of {name} were not counted"),
        (case, "not_run", f"{name} was not run"),
        (case, "latency_note", f"On the latency of {name}"),
    ]
    if not case.has("speculation_speedup"):
        notes.append((case, "speculation_note", f"Speculation for {name} is not estimated"))
    return [f"{lead}: {row.quote(column)}." for row, column, lead in notes if row.has(column)]


def _add_parts(result: Section, case: Cited, parts: Source) -> None:
    columns: dict[str, Column] = {
        "Part": name_of("part"),
        "Tokens": "tokens",
        "Characters per token": "characters_per_token",
        "Starts at": "first_token",
        "Depth of its middle": "depth_pct",
    }
    largest = sorted(parts, key=lambda row: -row["tokens"])[:MOST_PARTS]
    caption = f"The largest parts of {case.name('case')}."
    result.add_table(caption, sorted(largest, key=lambda row: row.index), columns)


def _add_tokens(result: Section, ledger: Ledger, case: Cited) -> None:
    """Their ids and embeddings give the text away too."""
    name, folder = case.name("case"), f"dissect/{case['case']}"
    preview: dict[str, Column] = {"Position": "position", "Id": "token_id", "Token": _token("text")}
    also = [ledger.source(f"{folder}/embeddings", "position")] if ledger.has(f"{folder}/embeddings") else []
    if also and len(also[0].frame):
        preview["Its embedding begins"] = lambda row: ", ".join(
            also[0].row(position=row["position"]).number(f"value_{n}") for n in range(PREVIEW_VALUES)
        )
    first = ledger.source(f"{folder}/tokens", "position").rows()[:PREVIEW_TOKENS]
    result.add_table(f"The first tokens of {name}.", first, preview, also)


def _token(column: str) -> Column:
    def cell(row: Cited) -> str:
        if not row.has(column):
            return ""
        return row.place() if row.withholds(column) else code(f"“{row[column]}”")

    return cell


def _add_memory(result: Section, ledger: Ledger, case: Cited) -> None:
    shapes: dict[str, Column] = {
        "Stage": name_of("stage"),
        "Layers": lambda row: row.number("layers") if row.has("layers") else "",
        "Weight": lambda row: row.quote("weight"),
        "Output": lambda row: row.quote("output"),
    }
    tensors = ledger.source(f"dissect/{case['case']}/tensors", "position")
    result.add_table(f"The tensors of {case.name('case')}, from ids to logits.", tensors, shapes)
    sizes = {
        "Context": "context",
        "Batch": "batch",
        "Tensor-parallel ranks": "tensor_parallel",
        "Weights": "weight_bytes",
        "KV cache per token": "kv_token_bytes",
        "KV cache": "kv_cache_bytes",
        "On each rank": "rank_kv_cache_bytes",
        "Saved against multi-head": "kv_saving_pct",
        "Requests that fit (estimate)": "requests_that_fit",
    } | ({"Recurrent state": "state_bytes"} if case["state_bytes"] else {})
    result.add_table(f"The memory of {case.name('case')}.", [case], sizes)


def _add_latency(result: Section, case: Cited, latency: Source) -> None:
    name = case.name("case")
    rows = [row for row in latency if row.has("source") or row.has("measured_s")]
    for row in rows:
        result.add_check(
            f"{QUANTITIES[row['quantity']]}, {name}", row, "predicted_s", "measured_s", "error_pct"
        )
    columns: dict[str, Column] = {
        "Quantity": lambda row: QUANTITIES[row["quantity"]],
        "Predicted": estimate_of("predicted", "_s"),
        "From": name_of("source"),
        "For each user": estimate_of("user", "_tokens_per_s"),
        "Measured here": "measured_s",
        "Error": "error_pct",
    }
    result.add_table(f"The latency of {name}.", rows, columns)


def _add_run(result: Section, ledger: Ledger, case: Cited) -> None:
    name, folder = case.name("case"), f"dissect/{case['case']}"
    stages: dict[str, Column] = {
        "After": name_of("stage"),
        "Entropy": "entropy_bits",
        "Tokens left": "tokens_left",
        "Likeliest": _token("likeliest"),
        "Its chance": "likeliest_pct",
        "Drawn": _token("drawn"),
    }
    result.add_table(f"The first token of {name}.", ledger.source(f"{folder}/stages", "stage"), stages)
    answer: dict[str, Column] = {
        "Tokens": "n_tokens",
        "Ended by": name_of("finish_reason"),
        "Text": lambda row: row.place() if row.withholds("text") else code(row["text"][:EXAMPLE_CHARACTERS]),
    }
    result.add_table(
        f"The first answers to {name}.", ledger.source(f"{folder}/answers", "sample").rows()[:3], answer
    )


def _add_case(result: Section, ledger: Ledger, folder: str) -> None:
    case, facts = ledger.source(folder).row(), ledger.source(f"{folder}/facts").row()
    parts, rules = ledger.source(f"{folder}/parts", "position"), ledger.source(f"{folder}/rules", "rule")
    if not ledger.quotes_user_text:
        parts = replace(parts, frame=parts.frame.assign(part=parts.frame["part"].map(unnamed_part)))
    latency = ledger.source(f"{folder}/latency", "quantity")
    result.decisions.append(_decision(case, facts, rules, latency))
    result.notes += [_finding(case, facts), *_caveats(case, facts)]
    run = [ledger.source(f"{folder}/distribution")] if ledger.has(f"{folder}/distribution") else []
    figure = case_figure(case.values, parts.frame, run[0].frame if run else None, ledger.quotes_user_text)
    result.add_figure(
        f"dissect-{case['case']}",
        f"What the request {case.name('case')} is made of.",
        figure,
        case.source,
        parts,
        *run,
    )
    verdicts: dict[str, Column] = {
        "Rule": name_of("rule"),
        "Passed": lambda row: row.yes_no("passed"),
        "Value": "value",
        "Limit": "limit",
        "What to change": lambda row: row.quote("issue", redacted_issue),
    }
    result.add_table(f"The policy of {case.name('case')}.", rules, verdicts)
    _add_latency(result, case, latency)
    _add_parts(result, case, parts)
    if ledger.quotes_user_text:
        _add_tokens(result, ledger, case)
    _add_memory(result, ledger, case)
    if run:
        _add_run(result, ledger, case)


def section(ledger: Ledger) -> Section:
    result = Section("Single requests", METHOD, notes=ledger.notes_on_user_text())
    for table in ledger.tables:
        if table.parent == ledger.results / "dissect":
            _add_case(result, ledger, f"dissect/{table.stem}")
    return result
