"""The sweep on two servers, against scripted servers and made-up times whose truth is known."""

import asyncio
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from aiohttp import web

from inferlab.client.drafts import Counters, Drafts
from inferlab.client.identity import Identity
from inferlab.client.settings import Server
from inferlab.errors import InputError
from inferlab.formats.prompts import read_prompts
from inferlab.pipeline import lookup
from inferlab.pipeline.config import load_config
from inferlab.records.journal import Journal
from inferlab.records.key import Measuring
from inferlab.records.memo import FileMemo
from inferlab.records.stamp import FORMAT
from inferlab.records.tables import as_frame, write_table
from inferlab.report.ledger import Ledger
from inferlab.studies.speculative import tables
from inferlab.studies.speculative.analyze_servers import speedups
from inferlab.studies.speculative.measure_servers import ServerSweep, _shares_s, pairs_at
from inferlab.studies.speculative.section import section
from inferlab.studies.speculative.server_doubts import doubts
from inferlab.studies.speculative.settings import Decoding
from scripted_server import Script, Streamer, scripted_client

PROMPTS, TOKENS = 8, 21
LLAMA = {"model_file": "a.gguf", "weight_bytes": 100, "total_slots": 8}


def made_up(gains, slowdown=lambda: 1, hides=False):
    """A plain request takes 1 s alone. The other server's steps give 2 tokens, from drafts of 4."""
    requests, loads = [], []
    for level, gain in gains.items():
        for pair in pairs_at(level, PROMPTS, 2):
            for speculates in (False, True) if pair.number % 2 else (True, False):
                key = {
                    "concurrency": level,
                    "pair": pair.number,
                    "repeat": pair.repeat,
                    "speculates": speculates,
                }
                e2e_s, count = slowdown() / (gain if speculates else 1), len(pair.prompts)
                same = {"reasoning": "", "is_cut": False, "prompt_tokens": 9, "output_tokens": TOKENS}
                times = {"ttft_s": e2e_s / 5, "e2e_s": e2e_s, "share_s": e2e_s / level}
                requests += [
                    key | same | times | {"prompt_id": f"p{i}", "text": f"{i} is it"} for i in pair.prompts
                ]
                counts = {
                    "output_tokens": count * TOKENS,
                    "decoded_tokens": count * 20,
                    "counts_all_clients": hides,
                }
                drafts = (
                    {} if hides else {"accepted": 10 * count * speculates, "drafted": 40 * count * speculates}
                )
                loads.append(key | counts | drafts)
    return as_frame(requests, tables.SERVER_REQUESTS), as_frame(loads, tables.SERVER_LOADS)


@pytest.fixture
def reported(tmp_path):
    def report(requests, loads, ours=LLAMA, plain=LLAMA, temperature=0):
        """The table, and all that the decision says."""
        found = doubts(Identity(ours), Identity(plain), requests, loads, temperature)
        table = speedups(requests, loads, found, temperature)
        spec = {"speculating": "fast", "plain": "slow", "server": {"launch": None}}
        stamp = {"format": FORMAT, "spec": spec, "measured_on": [], "models": {}, "inputs": []}
        written = {
            "requests": (tables.SERVER_REQUESTS, requests),
            "doubts": (tables.SERVER_DOUBTS, [found]),
            "speedups": (tables.SERVER_SPEEDUPS, table),
        }
        paths = [tmp_path / f"speculative/server_{name}.parquet" for name in written]
        paths[0].parent.mkdir(exist_ok=True)
        for path, (schema, rows) in zip(paths, written.values(), strict=True):
            write_table(path, schema, rows, stamp)
        (decision,) = section(Ledger(tmp_path, paths)).decisions
        words = " ".join([decision.answer, *decision.evidence, *map(str, decision.weaknesses)])
        return as_frame(table, tables.SERVER_SPEEDUPS), re.sub(r"\[(.*?)\]\[\d+\]", r"\1", words)

    return report


def test_known_gains_give_the_speedups_the_acceptance_and_the_break_even(reported):
    table, words = reported(*made_up({1: 1.6, 2: 1.03, 8: 0.8}))
    assert table["measured_speedup"].tolist() == pytest.approx([1.6, 1.03, 0.8])
    assert table["recommended"].tolist() == [True, False, False]
    assert (table["tokens_per_step"] == 2).all() and (table["accepted_pct"] == 25).all()
    assert table["alpha"].isna().all() and table["acceptance_note"].notna().all()
    assert "break-even concurrency lies between 2 and 8" in words and "Every greedy answer" in words


def test_a_gain_that_sets_the_break_even_is_stated_even_if_it_is_not_recommended(reported):
    _, words = reported(*made_up({1: 1.03, 8: 0.8}))
    assert "break-even concurrency lies between 1 and 8" in words
    assert "a gain that may be too small to pay" in words and "no clear gain" not in words


def test_a_machine_that_gets_faster_fakes_no_gain(reported):
    speeds = iter(np.geomspace(3, 1, 44))
    table, _ = reported(*made_up({1: 1, 8: 1}, lambda: next(speeds)))
    assert (
        table["measured_speedup"].tolist() == pytest.approx([1, 1], abs=0.01)
        and not table["recommended"].any()
    )


@pytest.mark.slow
def test_the_interval_covers_the_truth_where_a_whole_load_is_lucky():
    """The spread of one load's requests shows nothing of this noise."""
    rng, covered = np.random.default_rng(0), []
    no_doubts = dict.fromkeys(("other_model", "not_speculation", "other_clients"))
    for _ in range(30):
        table = speedups(*made_up({1: 1.2, 8: 1.2}, lambda: rng.lognormal(0, 0.15)), no_doubts, 1)
        covered += list((table["measured_speedup_low"] < 1.2) & (table["measured_speedup_high"] > 1.2))
    assert np.mean(covered) >= 0.88  # 95%, less two and a half standard errors


def test_hidden_acceptance_is_named_and_the_speedup_still_counts(reported):
    table, words = reported(*made_up({1: 1.6}, hides=True))
    assert table["recommended"].item() and table[["tokens_per_step", "accepted_pct"]].isna().all(axis=None)
    assert "**The speculating server's acceptance is not known**: the server gives no counts" in words


def changed(table, where, **values):
    table = table.copy()
    for column, value in values.items():
        table.loc[table.eval(where), column] = value
    return table


@pytest.mark.parametrize(
    ("ours", "of_requests", "of_loads", "named"),
    [
        ({"model_file": "b.gguf", "weight_bytes": 50}, {}, {}, "serves b.gguf and the plain one a.gguf"),
        ({"weight_bytes": 50}, {}, {}, "different models**: they differ in their bytes of weights"),
        ({}, {"prompt_tokens": 12}, {}, "tokenizers or chat templates differ"),
        ({}, {"text": "No"}, {}, "differ from the first token on"),
        ({}, {}, {"accepted": 0, "drafted": 0}, "drafted no token"),
        ({}, {}, {"generated_tokens": 999}, "speculating server generated tokens for other clients"),
    ],
)
def test_an_unfair_comparison_is_named_and_gives_speeds_but_no_advice(
    reported, ours, of_requests, of_loads, named
):
    requests, loads = made_up({1: 1.6, 8: 1.2})
    table, words = reported(
        changed(requests, "speculates", **of_requests), changed(loads, "speculates", **of_loads), LLAMA | ours
    )
    assert named in words and "no recommendation" in words and "break-even" not in words
    assert table["measured_speedup"].tolist() == pytest.approx([1.6, 1.2]) and not table["recommended"].any()


def test_one_model_under_two_names_is_one_model(reported):
    table, _ = reported(*made_up({1: 1.6}), LLAMA | {"model_file": "copy.gguf"})
    assert table["recommended"].item()


def test_servers_that_changed_places_or_remember_their_answers_get_no_advice(reported):
    requests, loads = made_up({1: 1.6})
    assert "named as plain speculates" in reported(requests, loads.assign(speculates=~loads["speculates"]))[1]
    table, words = reported(requests, changed(loads, "speculates and repeat > 0", accepted=16))
    assert "drafts from its earlier answers" in words and not table["recommended"].any()


def test_changed_answers_are_blamed_on_speculation_only_where_the_plain_server_keeps_its_own(reported):
    requests, loads = made_up({1: 1.6, 8: 1.2})
    table, words = reported(changed(requests, "speculates and prompt_id == 'p1'", text="1 was it"), loads)
    assert table["changed_pct"].tolist() == [12.5] * 2 and "**Greedy answers change with speculation" in words
    table, words = reported(
        changed(requests, "concurrency == 8 and prompt_id == 'p1'", text="1 was it"), loads
    )
    assert table["plain_changed_pct"].tolist() == [0, 12.5] and "vary even without speculation" in words
    assert "cannot be compared" in reported(requests, loads, temperature=0.7)[1]


def vllm_page(rounds, drafted, by_position):
    counters = {"drafts": rounds, "draft_tokens": drafted, "accepted_tokens": sum(by_position)}
    lines = [f'vllm:spec_decode_num_{name}_total{{engine="0"}} {value}' for name, value in counters.items()]
    lines += [
        f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{position="{place}"}} {value}'
        for place, value in enumerate(by_position)
    ]
    return "\n".join(lines)


def test_counters_give_both_kinds_of_acceptance_for_this_load_alone():
    """Three drafts of four, of which 4, 0 and 2 tokens stand: α is 6 of 8, and the acceptance rate 6 of 12."""
    before = vllm_page(10, 40, [9, 5, 3, 1])
    assert Counters(before, vllm_page(13, 52, [11, 7, 4, 2])).drafts(9) == Drafts(6, 12, 8, 3)
    assert Counters(before, vllm_page(13, 50, [11, 7, 4, 2])).drafts(9) == Drafts(
        6, 10, None, 3
    )  # a short draft
    assert Counters(before, vllm_page(1, 4, [1, 0, 0, 0])).drafts(9) == Drafts()  # a restart
    assert Counters("", before).drafts(9) == Drafts()
    sglang = 'sglang:spec_verify_calls_total{{model_name="m"}} {}\nsglang:spec_num_draft_tokens{{tp_rank="0"}} 5'.format
    assert Counters(sglang(10), sglang(13)).drafts(9) == Drafts(6, 12, None, 3)


def test_a_loads_time_is_divided_among_the_requests_in_flight():
    replies = [SimpleNamespace(sent_at=start, last_at=end) for start, end in ((0, 2), (0, 4), (2, 7))]
    assert _shares_s(replies) == [1, 2, 4]


@pytest.mark.parametrize(
    ("level", "prompts"), [(1, 1), (1, 16), (1, 203), (4, 6), (4, 203), (16, 16), (16, 40)]
)
def test_every_level_has_enough_pairs_and_keeps_every_user_busy(level, prompts):
    pairs = pairs_at(level, prompts, 1)
    assert len(pairs) >= 6 and all(len(pair.prompts) % level == 0 for pair in pairs)
    for repeat in (0, 1):
        sent = [index for pair in pairs if pair.repeat == repeat for index in pair.prompts]
        assert sent == list(range(prompts // level * level))


class CountingVllm(Script):
    """Its drafts of two tokens stand whole and fail at once, in turn."""

    def __init__(self, order, name, **script):
        super().__init__(**script)
        self.order, self.name, self.answers = order, name, 0

    def application(self):
        async def metrics(request):
            count = self.answers
            page = vllm_page(2 * count, 4 * count, [count, count]) if self.name == "fast" else ""
            return web.Response(text=page)

        app = super().application()
        app.add_routes([web.get("/metrics", metrics)])
        return app

    async def _answer(self, request):
        self.answers += 1
        if "one to twenty" not in await request.text():
            self.order.append(self.name)
        return await super()._answer(request)


def swept(tmp_path, journal, faults=()):
    (tmp_path / "p.csv").write_text("text\nOne\nTwo\n")
    order = []
    servers = (
        CountingVllm(order, "plain", ttft_s=0.01),
        CountingVllm(order, "fast", ttft_s=0.01, faults=faults),
    )

    async def sweep():
        async with scripted_client(servers[0]) as plain, scripted_client(servers[1]) as fast:
            prompts = read_prompts(tmp_path / "p.csv")
            return await ServerSweep(plain, fast, prompts, Decoding(max_new_tokens=5)).run([1, 2], 1, journal)

    requests, loads = asyncio.run(sweep())
    return as_frame(requests, tables.SERVER_REQUESTS), as_frame(loads, tables.SERVER_LOADS), order, servers


def test_the_servers_go_first_in_turn_and_a_passing_fault_repeats_both_loads(tmp_path, reported):
    requests, loads, order, servers = swept(tmp_path, Journal(), faults=[None, None, 503])
    assert order[:8] == "fast plain plain fast plain fast fast plain".split()
    assert len(requests) == 2 * (6 + 12) and {each.most_in_flight for each in servers} == {2}
    table, _ = reported(requests, loads, {}, {})
    assert table[["tokens_per_step", "accepted_pct", "alpha"]].to_numpy().tolist() == [[2, 50, 2 / 3]] * 2


def test_a_chat_goes_with_its_tools_and_a_changed_call_is_a_changed_answer(tmp_path, reported):
    tools = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]
    (tmp_path / "p.jsonl").write_text(
        json.dumps({"messages": [{"role": "user", "content": "Hi"}], "tools": tools})
    )
    servers = [
        Streamer(
            {"tool_calls": [{"index": 0, "function": {"name": "look_up", "arguments": city}}]},
            gap_s=0,
            tokens=1,
        )
        for city in ('"Oslo"', '"Rome"')
    ]

    async def sweep():
        async with scripted_client(servers[0]) as plain, scripted_client(servers[1]) as fast:
            return await ServerSweep(plain, fast, read_prompts(tmp_path / "p.jsonl"), Decoding()).run(
                [1], 1, Journal()
            )

    table, words = reported(
        *map(as_frame, asyncio.run(sweep()), (tables.SERVER_REQUESTS, tables.SERVER_LOADS))
    )
    assert all(each.bodies[-1]["tools"] == tools for each in servers)
    assert (table["changed_pct"].item(), table["plain_changed_pct"].item()) == (100, 0)
    assert "too few requests to tell" in words


def test_a_refused_prompt_is_named_and_finished_pairs_are_kept(tmp_path):
    journal = Journal()
    with pytest.raises(
        InputError, match=r"p\.csv, line 3, text: at concurrency 1, the server at .* http_400"
    ):
        swept(tmp_path, journal, faults=[None, None, 400])
    assert len(swept(tmp_path, journal)[2]) == 2 * (6 + 12) - 2


@pytest.mark.parametrize(
    ("speculative", "message"),
    [
        ({"server": "a"}, "name two entries of servers"),
        ({"server": "a", "plain_server": "a"}, "name two entries of servers"),
        (
            {"server": "a", "plain_server": "c"},
            "speculative.plain_server: there is no server c. There are: a, b",
        ),
    ],
)
def test_the_config_needs_two_known_servers(speculative, message):
    servers = {name: {"url": "http://127.0.0.1:1/v1", "model": "m"} for name in "ab"}
    with pytest.raises(InputError, match=message):
        load_config({"servers": servers, "speculative": speculative})


def test_a_stored_sweep_stands_only_while_the_plain_server_is_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    servers = [Server(url=f"http://127.0.0.1:1/{name}/v1", model=name) for name in ("fast", "plain")]
    serving = {"fast": "a.gguf", "plain": "a.gguf"}

    def device_of(name):
        return {"device": "server", "name": name, "identity": {"model_file": serving[name]}}

    monkeypatch.setattr(
        lookup,
        "_running_server",
        lambda settings, _: lookup.subject_of(device_of(json.loads(settings)["model"])),
    )
    own = lookup.Lookup(
        "r", {}, Measuring(1), {}, {}, ["t.parquet"], servers[0], FileMemo(), second_server=servers[1]
    )
    stamp = {
        "format": FORMAT,
        "rule": "r",
        "wildcards": {},
        "spec": {},
        "measured_on": [device_of("plain"), device_of("fast")],
    }
    stamp["measurement"] = {"key": own.key()._asdict(), "method": 1, "taken": "2026", "run": None}
    with own.store.scratch("r", own.key()) as scratch:
        write_table(scratch / "t.parquet", tables.SERVER_LOADS, [], stamp)
        stored = own.store.add(scratch)
    assert own.standing() == stored
    serving["plain"] = "b.gguf"
    assert own.standing() is None
