"""A case's tables brought together: memory, latency, the contract and the verdict."""

from collections.abc import Mapping

import pandas as pd

from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import Sizing
from inferlab.formats.answers import parse_json
from inferlab.intervals import Estimate, wilson
from inferlab.records.tables import Row, as_frame
from inferlab.serving.default_launch import BLOCK_SIZE, default_launch
from inferlab.serving.engines import VLLM
from inferlab.settings import LOCAL
from inferlab.studies.dissect.policy import judge
from inferlab.studies.dissect.settings import Case, Contract, Hosting
from inferlab.studies.dissect.tables import ANSWERS, STAGES, TIMES
from inferlab.studies.dissect.timing import Predictor, latency, speculation_gain
from inferlab.timings.source import Timings

Tables = Mapping[str, pd.DataFrame]


def _fault(text: str, finish_reason: str, contract: Contract) -> str | None:
    if finish_reason == "length":
        return "were cut off"
    if contract.required_fields and not isinstance(parsed := parse_json(text), dict):
        return "were not a JSON object"
    missing = [field for field in contract.required_fields if field not in (parsed or {})]
    return f"lacked the field {missing[0]!r}" if missing else None


def _are_of_the_model(timings: Timings, tables: Tables) -> bool:
    return bool(timings.shape and timings.shape.dimensions() == tables["facts"]["dimensions"].iloc[0])


def _why_unusable(timings: Timings, case: Case, tables: Tables) -> str | None:
    parallelism = Parallelism(case.deployment.tensor_parallel)
    if not _are_of_the_model(timings, tables):
        return f"the latency model {timings.name} is of another model"
    if reason := timings.why_not(parallelism):
        return reason[0].lower() + reason[1:].removesuffix(".")
    if refusal := timings.pricer(parallelism, case.deployment.link).verdict.refusal:
        return f"the latency model {timings.name} cannot predict a whole step: {refusal}"
    return None


def _share(flags: pd.Series, is_greedy: bool) -> Estimate:
    share = wilson(flags.sum(), len(flags)).percent()
    return Estimate(share.value, float("nan"), float("nan")) if is_greedy else share


def _lengths_and_memory(case: Case, tables: Tables, timings: Timings | None) -> Row:
    deployment = case.deployment
    output = case.output_tokens()
    counted = int(tables["parts"]["tokens"].sum())
    prompt = counted or deployment.prompt_tokens
    limit = min(filter(None, (deployment.context, *tables["facts"]["max_context"].dropna())), default=None)
    context = deployment.context or (prompt and prompt + output)
    sizing, gpu = Sizing.of(tables["sizing"]), timings.gpu if timings else None
    if timings and timings.sizing and _are_of_the_model(timings, tables):
        sizing = timings.sizing
    parallelism, fitting = Parallelism(deployment.tensor_parallel), None
    if memory_gib := deployment.memory_gib(gpu):
        launch = default_launch(
            VLLM,
            deployment,
            sizing,
            parallelism,
            gpu,
            memory_gib,
            max_num_batched_tokens=deployment.max_num_batched_tokens,
        )
        paging = VLLM.paging(launch, BLOCK_SIZE, prefix_caching=False)
        fitting = paging.requests(VLLM.cache_bytes(launch), context or 1)
    memory = deployment.describe(sizing, context or 1, deployment.batch, parallelism)
    memory |= {"device_memory_gib": memory_gib, "requests_that_fit": fitting}
    by_length = ("context", "kv_cache_bytes", "kv_saving_pct", "requests_that_fit")
    return {name: value for name, value in memory.items() if context or not name.endswith(by_length)} | {
        "prompt_tokens": prompt,
        "prompt_tokens_given": bool(prompt and not counted),
        "output_tokens": output,
        "context_limit": limit,
        "fits_context": prompt + output <= limit if prompt and limit else None,
    }


def _with_faults(answers: pd.DataFrame, contract: Contract) -> pd.DataFrame:
    faults = [
        _fault(text, why, contract)
        for text, why in zip(answers["text"], answers["finish_reason"], strict=True)
    ]
    return answers.assign(fault=faults, meets_contract=[fault is None for fault in faults])


def _contract_shares(answers: pd.DataFrame, is_greedy: bool) -> Row:
    parsed = _share(answers["text"].map(parse_json).notna(), is_greedy)
    passed = _share(answers["meets_contract"], is_greedy)
    return parsed.columns("parsed", "_pct") | passed.columns("contract_pass", "_pct")


def _judged_ttft_s(deployment: Hosting, latencies: list[Row]) -> float | None:
    """What was measured here speaks for the deployment only if nothing names other hardware."""
    ttft = latencies[0] if latencies else {}
    is_here = deployment.timings in (None, LOCAL) and deployment.tensor_parallel == 1
    is_measured = is_here and ttft.get("source") != "given" and pd.notna(ttft.get("measured_s"))
    return ttft.get("measured_s" if is_measured else "predicted_s")


def analyze_case(
    case: Case, tables: Tables, timings: Timings | None = None
) -> tuple[Row, list[Row], list[Row]]:
    """The summary, the latencies and the rules."""
    deployment = case.deployment
    times = tables.get("times", as_frame([{"repeat": 0, "reason": "the case says run: false"}], TIMES))
    stages = tables.get("stages", as_frame([], STAGES))
    answers = tables.get("answers", as_frame([], ANSWERS))
    if timings and timings.sizing:
        timings = timings.with_sizing(deployment.applied_to(timings.sizing))
    sizes = _lengths_and_memory(case, tables, timings)
    prompt, output = sizes["prompt_tokens"], sizes["output_tokens"]

    shares: Row = {}
    if case.contract and len(answers):
        answers = _with_faults(answers, case.contract)
        shares = _contract_shares(answers, case.sampler.is_greedy)

    refusal = _why_unusable(timings, case, tables) if timings else None
    predictor = Predictor(timings, deployment) if timings and prompt and not refusal else None
    latencies = latency(prompt, output, deployment, predictor, times) if prompt else []
    gain: Row = {}
    if case.speculation:
        context = (prompt or 0) + output // 2
        gain = speculation_gain(case.speculation, tables.get("speculation"), predictor, context)
    notes = predictor.notes() if predictor else ()  # of all the steps that were priced above

    summary = {
        "model": case.model,
        "answers": len(answers),
        "not_run": next(iter(times["reason"].dropna()), None),
        "latency_note": "; ".join(notes) or refusal,
        **sizes,
        **shares,
        **gain,
    }
    rules = judge(case, summary, tables["parts"], stages, answers, _judged_ttft_s(deployment, latencies))
    issues = [rule["issue"] for rule in rules if not rule["passed"]]
    return summary | {"gate_valid": not issues, "issues": issues}, latencies, rules
