"""A case's tables brought together: memory, latency, the contract and the verdict."""

from collections.abc import Mapping

import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.formats.answers import parse_json
from inferlab.intervals import Estimate, wilson
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.tables import Row, as_frame
from inferlab.studies.dissect.policy import judge
from inferlab.studies.dissect.settings import Case, Contract
from inferlab.studies.dissect.tables import ANSWERS, STAGES, TIMES
from inferlab.studies.dissect.timing import Pricer, latency, speculation_gain

Tables = Mapping[str, pd.DataFrame]


def _fault(text: str, finish_reason: str, contract: Contract) -> str | None:
    if finish_reason == "length":
        return "were cut off"
    if contract.required_fields and not isinstance(parsed := parse_json(text), dict):
        return "were not a JSON object"
    missing = [field for field in contract.required_fields if field not in (parsed or {})]
    return f"lacked the field {missing[0]!r}" if missing else None


def _pricer(case: Case, tables: Tables) -> tuple[Pricer | None, str | None]:
    """Or else, why the timings cannot be used."""
    if "cost_model" not in tables:
        return None, None
    shape, tp, name = ModelShape.of(tables["shape"]), case.deployment.tensor_parallel, case.deployment.timings
    if shape.dimensions() != tables["facts"]["dimensions"].iloc[0]:
        return None, f"the timings {name} are of another model"
    if tp not in set(tables["cost_model"]["tp"]):
        return None, f"the timings {name} have no TP {tp}"
    if (model := StepCostModel.from_table(tables["cost_model"], tp)).refusal:
        return None, f"the timings {name} cannot price a step: {model.refusal}"
    gate = tables["gate"]
    failed = gate[(gate["timings"] == name) & (gate["tp"] == tp) & ~gate["passed"]]
    link = case.deployment.link
    notes = ["the timings fail the predictor gate"] * len(failed)
    notes += [
        f"all-reduces are estimated for a link of {link.bandwidth_gb_per_s:g} GB/s and {link.latency_us:g} µs"
    ] * (tp > 1)
    return Pricer(model, shape, case.deployment, dict.fromkeys(notes)), None


def _share(flags: pd.Series, is_greedy: bool) -> Estimate:
    share = wilson(flags.sum(), len(flags)).percent()
    return Estimate(share.value, float("nan"), float("nan")) if is_greedy else share


def _lengths_and_memory(case: Case, tables: Tables) -> Row:
    deployment, output, counted = case.deployment, case.output_tokens(), int(tables["parts"]["tokens"].sum())
    prompt = counted or deployment.prompt_tokens
    limit = min(filter(None, (deployment.context, *tables["facts"]["max_context"].dropna())), default=None)
    context = deployment.context or (prompt and prompt + output)
    memory = deployment.describe(
        Sizing.of(tables["sizing"]), context or 1, deployment.batch, deployment.tensor_parallel
    )
    by_length = ("context", "kv_cache_bytes", "kv_saving_pct", "requests_that_fit")
    return {name: value for name, value in memory.items() if context or not name.endswith(by_length)} | {
        "prompt_tokens": prompt,
        "prompt_tokens_given": bool(prompt and not counted),
        "output_tokens": output,
        "context_limit": limit,
        "fits_context": prompt + output <= limit if prompt and limit else None,
    }


def analyze_case(case: Case, tables: Tables) -> tuple[Row, list[Row], list[Row]]:
    """The summary, the latencies and the rules."""
    times = tables.get("times", as_frame([{"repeat": 0, "reason": "the case says run: false"}], TIMES))
    stages, answers = tables.get("stages", as_frame([], STAGES)), tables.get("answers", as_frame([], ANSWERS))
    found: Row = _lengths_and_memory(case, tables) | {"model": case.model, "answers": len(answers)}
    found["not_run"] = next(iter(times["reason"].dropna()), None)
    if case.contract and len(answers):
        faults = [
            _fault(text, why, case.contract)
            for text, why in zip(answers["text"], answers["finish_reason"], strict=True)
        ]
        answers = answers.assign(fault=faults, meets_contract=[fault is None for fault in faults])
        is_greedy = case.sampler.is_greedy
        found |= _share(answers["text"].map(parse_json).notna(), is_greedy).columns("parsed", "_pct")
        found |= _share(answers["meets_contract"], is_greedy).columns("contract_pass", "_pct")

    (pricer, refusal), prompt, output = _pricer(case, tables), found["prompt_tokens"], found["output_tokens"]
    latencies = latency(prompt, output, case.deployment, pricer, times) if prompt else []
    if case.speculation:
        context = (prompt or 0) + output // 2
        found |= speculation_gain(
            case.speculation, tables.get("speculation"), pricer if prompt else None, context
        )
    found["latency_note"] = "; ".join(pricer.notes) or None if pricer else refusal

    # What was measured here speaks for the deployment only if nothing names other hardware.
    is_here = case.deployment.timings in (None, "local") and case.deployment.tensor_parallel == 1
    ttft = latencies[0] if latencies else {}
    measured_first = is_here and ttft.get("source") != "given" and pd.notna(ttft.get("measured_s"))
    rules = judge(
        case,
        found,
        tables["parts"],
        stages,
        answers,
        ttft.get("measured_s" if measured_first else "predicted_s"),
    )
    issues = [rule["issue"] for rule in rules if not rule["passed"]]
    return found | {"gate_valid": not issues, "issues": issues}, latencies, rules
