import time
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM

from inferlab.errors import InputError
from inferlab.formats.prompts import read_prompts
from inferlab.records.acceptance import COUNTS
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame
from inferlab.studies.speculative import analyze, tables
from inferlab.studies.speculative.analyze_loads import under_load
from inferlab.studies.speculative.bench import Bench, encode_prompts
from inferlab.studies.speculative.by_request import by_request
from inferlab.studies.speculative.measure import sweep
from inferlab.studies.speculative.measure_agreement import measure_agreement
from inferlab.studies.speculative.measure_loads import measure_loads, work_of
from inferlab.studies.speculative.measure_step_costs import measure_step_costs
from inferlab.studies.speculative.predict_loads import predict_loads
from inferlab.studies.speculative.settings import Decoding, Loads, SpeculativeSettings
from tiny import greedy, save_tiny_model, tiny_model


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speculative")
    models = {role: (role, save_tiny_model(folder / role)) for role in ("target", "draft")}
    draft = tiny_model(eos_token_id=256)
    with torch.no_grad():
        draft.lm_head.weight.add_(0.08 * torch.randn_like(draft.lm_head.weight))
    draft.save_pretrained(folder / "draft")
    every_pair = "".join(a + b for a in "abc" for b in "abc")
    (folder / "prompts.csv").write_text(f"id,text,category\na,one two,x\nb,{every_pair},y\nc,hm,y\n")
    return models, str(folder / "prompts.csv")


def test_the_formulas_give_the_papers_values():
    assert analyze.predicted_speedup(0.8, 5, 0) == pytest.approx(3.69, abs=0.005)
    assert analyze.predicted_speedup(0.8, 4, 0.1) == pytest.approx(2.4011, abs=1e-4)
    assert analyze.predicted_speedup(1, 3, 0.25, v=1.25) == 2


def test_alpha_counts_judged_tokens_not_drafted_ones():
    rounds = pd.DataFrame({"accepted": [4, 0, 2], "rejected": [False, True, True]})
    assert analyze.acceptance_rate(rounds.assign(prompt_id="a", repeat=0, drafted=4)).value == 0.75


def made_up_sweep(verify_s):
    """Three prompts of seven tokens. A plain step takes 1 s, and k = 2 takes two perfect rounds."""
    runs, rounds = [], []
    for prompt in "abc":
        for method, k, count, draft_s, step_s in (("baseline", 0, 6, 0, 1), ("draft", 2, 2, 0.2, verify_s)):
            key = {"prompt_id": prompt, "category": "c", "method": method, "k": k, "repeat": 0}
            times = {"prefill_s": 1, "draft_prefill_s": 0, "total_s": 1 + count * (draft_s + step_s)}
            runs.append(key | times | {"token_ids": [1] * 7, "margins": [0.5] * 7, "target_calls": 1 + count})
            each = {"drafted": k, "accepted": k, "rejected": False, "emitted": k + 1}
            rounds += [
                key | each | {"round": i, "draft_s": draft_s, "verify_s": step_s} for i in range(count)
            ]
    return pd.DataFrame(runs), pd.DataFrame(rounds)


def summary_of(runs, rounds):
    predicted = pd.DataFrame(
        [
            {
                "concurrency": 1,
                "method": "draft",
                "k": 2,
                "predicted_speedup": 1.5,
                "predicted_tpot_speedup": 1.8,
            }
        ]
    )
    no_loads = [
        as_frame([], schema) for schema in (tables.LOAD_REQUESTS, tables.LOAD_STEPS, tables.LOAD_COSTS)
    ]
    return analyze.summary(runs, rounds, under_load(runs, *no_loads, predicted, 0))[1]


@pytest.mark.parametrize(
    ("verify_s", "speedup", "pays"), [(1.3, 2, True), (2.7, 30 / 29, False), (5.8, 0.5, False)]
)
def test_speedups_and_the_recommendation_follow_from_the_times(verify_s, speedup, pays):
    row = summary_of(*made_up_sweep(verify_s))
    assert (row["c"], row["v"], row["textbook_speedup"]) == pytest.approx((0.1, verify_s, 2.5))
    assert (row["predicted_speedup"], row["measured_speedup"]) == pytest.approx((speedup, speedup))
    assert row["end_to_end_speedup"] == pytest.approx(7 / (1 + 6 / speedup))
    assert row["forecast_speedup"] == 1.8 and row["recommended"] == pays


def test_a_gain_without_an_accepted_draft_is_not_recommended():
    runs, rounds = made_up_sweep(1.3)
    assert not summary_of(runs.assign(target_calls=7), rounds)["recommended"]


def test_a_divergence_is_found_with_the_margin_there():
    runs, rounds = made_up_sweep(1)
    runs.at[1, "token_ids"] = [1, 1, 1, 2, 1, 1, 1]
    (found,) = analyze.divergences(runs, 0)
    assert (found["prompt_id"], found["position"], found["baseline_margin"]) == ("a", 3, 0.5)
    assert summary_of(runs, rounds)["identical"] is False


def test_a_draft_with_another_tokenizer_of_the_same_size_is_refused(study, tmp_path):
    models, prompts = study
    other = ("other", save_tiny_model(tmp_path, reverse_tokens=True))
    with pytest.raises(InputError, match="other has another tokenizer"):
        encode_prompts(models | {"draft": other}, prompts, Decoding())


def test_a_prompt_that_does_not_fit_is_named(study):
    with pytest.raises(InputError, match=r"line 3, text: the prompt has \d+ tokens.* context of 1024"):
        encode_prompts(*study, Decoding(max_new_tokens=995))


def test_a_model_with_no_chat_template_gets_the_raw_prompt(study, tmp_path):
    tokenizer, prompts = encode_prompts(
        {"target": ("m", save_tiny_model(tmp_path, chat=False))}, study[1], Decoding()
    )
    assert [tokenizer.decode(tokens) for tokens in prompts.values()] == [prompt.text for prompt in prompts]


@pytest.fixture(scope="module")
def loaded(study, cpu):
    """The study on a clock that a step moves by its tokens."""
    decoding, settings = Decoding(k=[1, 3], max_new_tokens=40), Loads(concurrency=[1, 3], repeats=1)
    bench, clock, prefills = Bench(*study, decoding, cpu), [0.0], []

    def on_the_clock(step, fixed_s, token_s, prefills):
        def timed(feeds):
            clock[0] += fixed_s + token_s * sum(len(feed.tokens) for feed in feeds)
            prefills.extend(feed.tokens for feed in feeds if not feed.sequence.length)
            return step(feeds)

        return timed

    bench.target.step = on_the_clock(bench.target.step, 1, 0.3, prefills)
    bench.draft.step = on_the_clock(bench.draft.step, 0.05, 0.02, [])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: clock[0])
        runs, rounds = map(as_frame, sweep(bench, 1, Journal()), (tables.RUNS, tables.ROUNDS))
        prefills_alone = list(prefills)
        costs = as_frame(measure_step_costs(bench, settings, [1, 3]), tables.LOAD_COSTS)
        requests, steps = map(pd.DataFrame, measure_loads(bench, settings, [3], Journal()))
    agreement = as_frame(measure_agreement(bench, runs, Journal()), tables.AGREEMENT)
    counts = as_frame(by_request(agreement, decoding), COUNTS)
    work = as_frame(work_of(bench, settings, [3]), tables.LOAD_WORK)
    predicted = pd.DataFrame(
        predict_loads(runs[["prompt_id", "prompt_tokens"]], work, costs, agreement, counts)
    )
    table = under_load(runs, requests, steps, costs, predicted, 0)
    return SimpleNamespace(
        bench=bench,
        runs=runs,
        rounds=rounds,
        prefills_alone=prefills_alone,
        steps=steps,
        counts=counts,
        table=table,
    )


def test_the_prediction_follows_the_engine_at_every_level(loaded):
    table = loaded.table
    assert len(table) == 8 and table["identical"].all() and table["prediction_error_pct"].abs().max() < 5
    alone = loaded.runs.assign(concurrency=1, time_s=loaded.runs["total_s"])
    seconds = pd.concat([alone, loaded.steps]).groupby(["concurrency", "method", "k"])["time_s"].sum()
    for row in table.itertuples():
        whole = seconds[row.concurrency, "baseline", 0] / seconds[row.concurrency, row.method, row.k]
        assert row.measured_speedup == pytest.approx(whole)
        assert not row.recommended or row.measured_speedup_low > 1.05
    longest = table.query("method == 'draft' and k == 3").set_index("concurrency")["measured_speedup"]
    assert longest[3] < longest[1]


def test_every_run_has_the_tokens_and_margins_of_transformers(loaded, study):
    model = AutoModelForCausalLM.from_pretrained(study[0]["target"][1])
    for prompt, tokens in loaded.bench.prompts.items():
        expected = greedy(model, tokens, 40, eos_token_id=256)
        best_two = model(torch.tensor([tokens + expected[:-1]])).logits[0, len(tokens) - 1 :].topk(2).values
        for run in loaded.runs[loaded.runs["prompt_id"] == prompt.id].itertuples():
            assert list(run.token_ids) == expected
            assert list(run.margins) == pytest.approx((best_two[:, 0] - best_two[:, 1]).tolist(), abs=1e-3)


def test_a_prompt_is_prefilled_once_and_every_setting_pays_for_it(loaded):
    runs, prompts = loaded.runs, list(loaded.bench.prompts.values())
    assert loaded.prefills_alone == [prompts[0], *prompts]  # the first is the warm-up
    assert runs["prefill_s"].tolist() == pytest.approx((1 + 0.3 * runs["prompt_tokens"]).tolist())
    drafting = runs[runs["method"] == "draft"]
    assert drafting["draft_prefill_s"].tolist() == pytest.approx(
        (0.05 + 0.02 * drafting["prompt_tokens"]).tolist()
    )
    parts = runs[["prefill_s", "draft_prefill_s", "draft_s", "verify_s"]].sum(axis=1)
    assert runs["total_s"].tolist() == pytest.approx(parts.tolist())


def test_acceptance_by_position_is_what_speculation_really_accepts(loaded):
    really = dict(list(loaded.rounds.groupby(["prompt_id", "method", "k"])))
    for row in loaded.counts.itertuples():
        rounds = really[row.prompt_id, row.method, row.k]
        assert list(row.accepted) == [(rounds["accepted"] > place).sum() for place in range(row.k)]
        assert sum(row.judged) == (rounds["accepted"] + rounds["rejected"]).sum()
    rows = analyze.summary(loaded.runs, loaded.rounds, loaded.table)
    assert all(0 < row["alpha"] < 1 for row in rows if row["method"] == "draft")


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_acceptance_is_the_same_from_the_timed_answers_and_greedy_ones_need_no_target(
    study, cpu, temperature
):
    decoding = Decoding(methods=["draft"], k=[2], max_new_tokens=10, temperature=temperature)
    bench, later = Bench(*study, decoding, cpu), Bench(*study, decoding, cpu)
    runs = as_frame(sweep(bench, 1, Journal())[0], tables.RUNS)
    assert measure_agreement(later, runs, Journal()) == measure_agreement(bench, None, Journal())
    assert ("target" in vars(later)) == bool(temperature)


def test_levels_need_as_many_prompts():
    with pytest.raises(InputError, match=r"16 requests at once need as many prompts, and p\.csv gives 6"):
        Loads(concurrency=[1, 16]).levels(6, "p.csv")
    assert Loads().levels(2, "p.csv") == [1, 2]
    for level in (6, 16):
        settings = SpeculativeSettings(concurrency=level)
        assert settings.levels(len(read_prompts(settings.prompts)), "") == [1, level]


def test_a_draft_that_does_not_fit_beside_its_target_is_refused(study, cpu):
    with pytest.raises(InputError, match="Beside its target, the draft"):
        Bench(*study, Decoding(), replace(cpu, cpu_bytes=1000)).runners()
