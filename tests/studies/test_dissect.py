import json
import math
from pathlib import Path

import pytest
import torch
from scipy.stats import entropy
from transformers import AutoModelForCausalLM, AutoTokenizer, TemperatureLogitsWarper, TopPLogitsWarper

from inferlab.architecture.hub import pin_model
from inferlab.architecture.sizing import SIZING
from inferlab.errors import InputError
from inferlab.records.tables import as_frame
from inferlab.studies.dissect import tables as schemas
from inferlab.studies.dissect.analyze import analyze_case
from inferlab.studies.dissect.case_file import read_case
from inferlab.studies.dissect.inspect import inspect_case
from inferlab.studies.dissect.measure import measure_case
from inferlab.studies.dissect.prepare import prepare_case
from inferlab.studies.dissect.settings import Case, DissectSettings
from inferlab.studies.dissect.tokens import messages_of
from tiny import save_tiny_model

ASKED = {
    "system": "user",  # a word that the template has too
    "documents": ["Größe 大小", {"name": "b", "text": "second"}],
    "user": "Why?",
    "contract": {"required_fields": ["a"], "max_output_tokens": 6},
    "sampler": {"temperature": 0.7, "top_p": 0.8},
    "samples": 3,
}
SPECIAL = {"facts": schemas.MODEL_FACTS, "sizing": SIZING}


def tables_of(case, device=None):
    pinned = pin_model(case.model, "config")
    tokens, parts, no_tokenizer = prepare_case(pinned, case, case.run)
    found = inspect_case(pinned, len(tokens), no_tokenizer) | {"tokens": tokens, "parts": parts}
    if device:
        prompt = [row["token_id"] for row in found["tokens"]]
        found |= measure_case(pinned, prompt, case, case.output_tokens(), 2, 50, device)
    return {
        name: as_frame(rows, SPECIAL.get(name) or getattr(schemas, name.upper()))
        for name, rows in found.items()
    }


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(model=str(save_tiny_model(tmp_path_factory.mktemp("model"))), **ASKED)


@pytest.fixture(scope="module")
def tables(case, cpu):
    return tables_of(case, cpu)


def judged(case, tables, **changes):
    return analyze_case(Case.model_validate(case.model_dump() | changes), tables)


def test_tokens_are_the_chat_templates_and_each_belongs_to_its_part(case, tables):
    tokenizer = AutoTokenizer.from_pretrained(case.model)
    expected = tokenizer.apply_chat_template(messages_of(case), add_generation_prompt=True)["input_ids"]
    assert tables["tokens"]["token_id"].tolist() == expected
    parts = tables["parts"].set_index("part")
    assert parts["tokens"].sum() == len(expected)
    assert parts.loc["system", ["first_token", "tokens"]].tolist() == [len("<system>"), 4]
    assert parts.at["document 1", "tokens"] == len("[Document 1]\nGröße 大小".encode())


def test_the_first_token_is_transformers_at_every_stage(case, tables):
    model, prompt = AutoModelForCausalLM.from_pretrained(case.model), tables["tokens"]["token_id"].tolist()
    with torch.no_grad():
        raw = model(torch.tensor([prompt])).logits[:, -1]
    last = TopPLogitsWarper(0.8)(None, TemperatureLogitsWarper(0.7)(None, raw))
    stages = tables["stages"].iloc[[0, -1]]
    assert stages["entropy_bits"].tolist() == pytest.approx(
        [entropy(each[0].softmax(0), base=2) for each in (raw, last)], abs=1e-3
    )
    assert stages["tokens_left"].iloc[1] == last.isfinite().sum()
    assert tables["embeddings"]["value_1"][0] == model.get_input_embeddings().weight[prompt[0], 1].item()
    assert tables["facts"].loc[0, ["normalisation", "feed_forward", "gqa_ratio"]].tolist() == [
        "RMSNorm",
        "SwiGLU",
        2,
    ]


def test_each_broken_rule_names_its_value_and_limit_and_its_advice_works(case, tables):
    prompt = len(tables["tokens"])
    policy = {"max_prompt_tokens": prompt - 7, "min_prompt_tokens": prompt, "max_entropy_bits": 0}
    policy |= {"max_ttft_s": 1, "max_kv_cache_gib": 2**-13, "expected_first_token": "never"}
    deployment = {"context": 128, "batch": 16, "prefill_tokens_per_s": prompt / 2}
    summary, latencies, rules = judged(case, tables, policy=policy, deployment=deployment)
    issues = {rule["rule"]: rule.get("issue") for rule in rules}
    assert not summary["gate_valid"] and len(summary["issues"]) == 6 and issues["min_prompt_tokens"] is None
    assert f"the value is {prompt} and the limit is {prompt - 7}. Cut 7 tokens" in issues["max_prompt_tokens"]
    assert f"Cut {prompt + 6 - 128} tokens" in issues["fits_context"]
    assert "2.00 times as fast" in issues["max_ttft_s"] and latencies[0]["source"] == "given"
    assert "lower the batch to 8, or lower the context to 64" in issues["max_kv_cache_gib"]
    cured = {
        "policy": {"max_kv_cache_gib": 2**-13, "fits_context": False},
        "deployment": deployment | {"batch": 8},
    }
    assert judged(case, tables, **cured)[0]["gate_valid"]


def test_an_answer_meets_the_contract_only_whole_and_with_its_fields(case, tables):
    texts = [('{"a": 1}', "stop"), ('{"b": 1}', "stop"), ('{"a": 1}', "length"), ("a", "stop")]
    rows = [{"sample": 0, "text": text, "n_tokens": 1, "finish_reason": why} for text, why in texts]
    answers = {"answers": as_frame(rows, schemas.ANSWERS)}
    summary, _, _ = judged(case, tables | answers, policy={"min_contract_pass_pct": 50})
    assert (summary["parsed_pct"], summary["contract_pass_pct"], summary["gate_valid"]) == (75, 25, False)


@pytest.mark.parametrize(("temperature", "has_interval"), [(0, False), (1e-6, False), (0.7, True)])
def test_a_greedy_answer_is_no_sample_and_gets_no_interval(case, tables, temperature, has_interval):
    summary, _, _ = judged(case, tables, sampler={"temperature": temperature})
    assert math.isfinite(summary["contract_pass_high_pct"]) == has_interval


def test_without_a_tokenizer_the_rest_runs_and_no_rule_passes_unseen(tmp_path, case, cpu):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", "num_hidden_layers": 2}))
    policy = {"max_prompt_tokens": 10**6, "max_entropy_bits": 99, "max_ttft_s": 1e6, "max_kv_cache_gib": 1}
    bare = Case(model=str(tmp_path), user="Hi", policy=policy, deployment={"context": 100})
    summary, _, rules = analyze_case(bare, tables_of(bare, cpu))
    assert (summary["prompt_tokens"], summary["kv_cache_bytes"]) == (None, 100 * 2 * 2 * 4096 * 2)
    assert [rule["rule"] for rule in rules if rule["passed"]] == ["max_kv_cache_gib"]
    assert all("could not be evaluated" in issue for issue in summary["issues"])


def test_speculation_follows_the_textbook_where_nothing_was_measured(case, tables):
    summary, _, _ = judged(case, tables, speculation={"k": 3, "alpha": 0.8, "draft_cost": 0.1})
    assert summary["speculation_speedup"] == pytest.approx((1 - 0.8**4) / (1 - 0.8) / 1.3)


def test_the_shipped_cases_are_valid():
    assert [read_case(path).run for path in DissectSettings().files().values()] == [None, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: m\nuser: hi\npolicy: {max_tft_s: 1}", "policy.max_tft_s: unknown"),
        ("model: m\nuser: hi\npolicy: {max_ttft_s: 1}\npolicy: {}", "policy appears twice"),
        ("model: m", "give either user"),
        ("model: [", "cannot be parsed"),
    ],
)
def test_a_bad_case_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "case.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_case(tmp_path / "case.yaml")


def test_a_batch_that_does_not_fit_fails_and_its_last_user_waits_for_the_others(case, tables):
    deployment = {"batch": 10, "context": 2**20, "device_memory_gib": 2, "prefill_tokens_per_s": 100}
    deployment |= {"memory_utilization": 0.9, "reserved_gib": 1}
    summary, (alone, last, _), _ = judged(case, tables, deployment=deployment)
    assert summary["issues"] == [
        "fits_memory: the value is 10 and the limit is 6. Lower the batch to 6, or raise TP."
    ]
    assert last["predicted_s"] == pytest.approx(10 * alone["predicted_s"])


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{}")])
def test_a_tokenizer_without_its_vocabulary_counts_nothing(tmp_path, damage):
    damage(save_tiny_model(tmp_path) / "tokenizer.json")
    found = tables_of(Case(model=str(tmp_path), user="Hi"))
    assert found["tokens"].empty and "tokenizer" in found["facts"]["no_tokenizer"][0]
