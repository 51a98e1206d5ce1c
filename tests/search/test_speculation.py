import json
import shlex

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from transformers import AutoConfig

import inferlab
from inferlab.architecture.config import shape_of
from inferlab.architecture.gpus import GPUS
from inferlab.architecture.layers import sizing_of
from inferlab.architecture.memory import GIB
from inferlab.client.acceptance import acceptance_counts
from inferlab.errors import InputError
from inferlab.records.acceptance import COUNTS
from inferlab.records.tables import as_frame
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.description import columns_of
from inferlab.scenario.drafter import Counted, Drafter, DraftModel
from inferlab.scenario.speculation import Speculation
from inferlab.search.break_even import break_even
from inferlab.serving.acceptance import Acceptance, Chances
from inferlab.step import Chunk, Step, StepPrice
from inferlab.studies.predictor.in_one_process import gated
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.checks import broken_promises
from inferlab.timings.speculative import SpeculativePricer
from made_up_timings import SHAPE, LinearPricer, trace_of
from scenarios import replayed, scenario_of, server_of


def llama(hidden, layers, heads, width, vocabulary=128256):
    sizes = {"hidden_size": hidden, "num_hidden_layers": layers, "intermediate_size": width}
    heads_of = {"num_attention_heads": heads, "num_key_value_heads": 8, "max_position_embeddings": 8192}
    config = AutoConfig.for_model("llama", vocab_size=vocabulary, dtype="bfloat16", **sizes, **heads_of)
    return DraftModel(shape_of(config), sizing_of(config))


def on_h100(target, draft=None, trace=None, **deployment):
    speculation = Deployment(**deployment).speculation
    drafter = speculation and Drafter.of(speculation, draft)
    return scenario_of(
        CatalogTimings("h100", *target, GPUS["h100_sxm"]), trace, drafter=drafter, **deployment
    )


@pytest.fixture(scope="module")
def models(catalog):
    return {
        "70B": llama(8192, 80, 64, 28672),
        "8B": llama(4096, 32, 32, 14336),
        "1B": llama(2048, 16, 32, 8192),
    }


def accepting(k, *kinds):
    return Acceptance(k, tuple(Chances.up_to(k, known, drafting) for known, drafting in kinds))


def test_a_step_gives_the_papers_number_of_tokens():
    """Leviathan et al.: 3.69 for α = 0.8 and k = 5."""
    acceptance = accepting(5, ([0.8], 1))
    outcome = replayed(trace_of((0, 10, 30_000)), server_of(acceptance=acceptance), LinearPricer())
    assert 30_000 / outcome.steps() == pytest.approx(3.69, rel=0.02)
    assert (acceptance.tokens_a_step(), acceptance.alpha()) == pytest.approx((3.69, 0.8), abs=0.005)


def test_positions_and_the_spread_between_requests_both_count():
    acceptance = accepting(3, ([1, 1, 0], 1), ([1], 0.0))
    outcome = replayed(
        trace_of((0, 10, 301), (100, 10, 301)), server_of(acceptance=acceptance), LinearPricer()
    )
    assert outcome.steps() == 101 + 301 and acceptance.tokens_a_step() == pytest.approx(600 / 400)


class Recording(LinearPricer):
    def __init__(self):
        self.steps = []

    def price(self, step):
        self.steps.append(step)
        return StepPrice(1.0, 1.0, 1.0, False, ())


@given(
    lengths=st.lists(
        st.tuples(st.integers(1, 40), st.integers(1, 30), st.booleans()), min_size=1, max_size=10
    ),
    budget=st.integers(1, 40),
    blocks=st.integers(18, 50),
    alpha=st.sampled_from([0, 0.6, 1]),
    ranks=st.integers(1, 2),
)
def test_drafts_keep_to_the_budget_and_every_block_comes_back(lengths, budget, blocks, alpha, ranks):
    trace = trace_of(*((0, prompt, output) for prompt, output, _ in lengths))
    trace["prefix_hashes"] = [[1, 2, 3, 4, 5] if is_shared else None for *_, is_shared in lengths]
    limits = {"max_num_batched_tokens": budget, "block_size": 4, "kv_blocks": blocks}
    pricer = Recording()
    outcome = replayed(trace, server_of(ranks=ranks, acceptance=accepting(4, ([alpha], 1)), **limits), pricer)
    assert outcome.requests["e2e_s"].notna().all() and max(step.tokens() for step in pricer.steps) <= budget
    (replica,) = outcome.replicas()
    assert all(rank.pool.free == blocks for rank in replica.ranks)


def test_the_drafter_makes_a_pass_for_each_position_and_reads_the_prompts():
    step = Step(prefills=[Chunk(9, 0)], decodes=[5], drafts=[Chunk(4, 10), Chunk(2, 20)])
    drafter = Recording()
    SpeculativePricer(LinearPricer(), drafter, 0.5).cost(step)
    assert drafter.steps == [
        Step([Chunk(9, 0)], [20], [Chunk(2, 9)], logit_rows=2),
        Step([], [11], [], logit_rows=1),
        Step([], [12], [], logit_rows=1),
    ]
    assert broken_promises(SpeculativePricer(LinearPricer(), LinearPricer())) == []


def test_measured_timings_price_it_too_and_say_what_is_estimated(clean_timings):
    scenario = scenario_of(
        gated(*clean_timings, SHAPE), speculation={"k": 3, "alpha": 0.7, "draft_cost": 0.1}
    )
    verifying, plain = Step(drafts=[Chunk(4, 500)] * 8), scenario.without_speculation().pricer
    expected = plain.cost(verifying)[0] + 0.3 * plain.cost(Step(decodes=[501] * 8))[0]
    assert scenario.pricer.cost(verifying)[0] == pytest.approx(expected, rel=1e-3)
    assert "no verification was timed" in columns_of(scenario)["estimated"]


def test_the_drafts_weights_and_cache_are_counted(models):
    """Llama 3.2 1B keeps 32 KiB for a token, and the 8B model 128 KiB."""
    verifying = 1024 * 2 * 128256 * 2  # vLLM profiles it with two rows of 16-bit logits for each sequence
    plain = on_h100(models["8B"]).cache.blocks * 16 * 128 * 1024 - verifying
    scenario = on_h100(models["8B"], models["1B"], speculation={"k": 3, "alpha": 0.7, "draft": "1B"})
    assert plain - scenario.cache.blocks * 16 * 160 * 1024 == pytest.approx(
        models["1B"].sizing.weight_bytes(), rel=0.01
    )
    head = on_h100(models["8B"], speculation={"k": 3, "alpha": 0.7, "draft_memory_gib": 2})
    assert plain - head.cache.blocks * 16 * 132 * 1024 == pytest.approx(2 * GIB, rel=0.01)


def test_a_draft_that_does_not_fit_or_has_another_vocabulary_is_refused(models):
    speculation = {"k": 3, "alpha": 0.7, "draft": "other"}
    crowded = on_h100(models["70B"], models["8B"], tensor_parallel=2, speculation=speculation)
    assert (
        "does not fit beside its target" in crowded.why_not() and not crowded.without_speculation().why_not()
    )
    with pytest.raises(InputError, match="vocabulary of 32,000 tokens, and its target one of 128,256"):
        on_h100(models["8B"], llama(2048, 16, 32, 8192, 32000), speculation=speculation)


@pytest.mark.parametrize("alpha", [1.2, -0.1, 70, "70%", True, [], [0.5, 2], float("nan")])
def test_an_alpha_that_is_no_chance_is_refused(alpha):
    with pytest.raises(ValidationError, match="from 0 to 1"):
        Speculation(k=3, alpha=alpha)


@pytest.mark.slow
def test_the_gain_falls_with_the_load_and_a_worse_draft_breaks_even_sooner(models):
    trace, edges = trace_of(*[(0, 200, 40 + index) for index in range(50)]), []
    for alpha in (0.3, 0.6):
        scenario = on_h100(
            models["70B"],
            trace=trace,
            tensor_parallel=4,
            max_num_batched_tokens=2048,
            max_num_seqs=256,
            speculation={"k": 3, "alpha": alpha},
        )
        rows = pd.DataFrame(break_even(scenario))
        (edge,) = rows.index[rows["is_break_even"]]
        assert 1 < rows["speedup"][0] < scenario.drafter.acceptance.tokens_a_step()
        assert rows["speedup"][edge - 1] > 1 >= rows["speedup"][edge:].max()
        edges.append(rows["concurrency"][edge])
    assert edges[0] < edges[1]


@pytest.mark.slow
def test_a_plan_speculates_and_gives_the_flag(catalog):
    settings = {"model": "Qwen/Qwen3-8B", "prompt_tokens": 100, "output_tokens": 60, "rate_per_s": 1}
    settings |= {
        "gpus": {"l40s": {}},
        "tensor_parallel": [1],
        "max_num_seqs": [64],
        "max_num_batched_tokens": [2048],
    }
    settings["objectives"] = {"tpot_s": 0.02}  # less than reading the weights takes
    assert inferlab.plan(**settings).empty
    (option,) = inferlab.plan(**settings, speculation={"k": 3, "alpha": 0.8}).to_dict("records")
    assert json.loads(shlex.split(option["command"])[-1])["num_speculative_tokens"] == 3
    assert json.loads(option["config"])["replay"]["cells"]["l40s"]["speculation"] == {"k": 3, "alpha": 0.8}


def counters(drafts, by_position):
    lines = []
    for engine in (0, 1):
        labels = f'engine="{engine}",model_name="m"'
        lines += [
            f"vllm:spec_decode_num_drafts_{end}{{{labels}}} {value}"
            for end, value in (("total", drafts), ("created", 1.7e9))
        ]
        lines += [
            f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{{labels},position="{position}"}} {count:e}'
            for position, count in enumerate(by_position)
        ]
    return "\n".join(lines)


def test_vllms_counters_give_the_chance_at_each_position():
    counts = as_frame([acceptance_counts(counters(1000.0, [800, 400]), "URL")], COUNTS)
    drafter = Drafter.of(Speculation(k=3, server="prod"), counted=Counted(counts, "counted"))
    assert (
        drafter.acceptance.kinds == (Chances((0.8, 0.5, 0.5)),) and "up to position 2" in drafter.describe()
    )
    for page, message in (("", "no counters"), (counters(3.0, [1]), "6 drafts")):
        with pytest.raises(InputError, match=message):
            acceptance_counts(page, "URL")
