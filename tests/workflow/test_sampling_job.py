"""From a chat log to a recommendation, at a made-up server whose truth is known."""

import pandas as pd

from looping_model import SCHEMA, LoopingServer, write_log
from scripted_server import running
from tiny_study import REPORT, Study


def test_a_penalty_that_breaks_json_is_passed_over_for_one_that_is_harmless(tmp_path):
    study, server = Study.create(tmp_path / "study"), LoopingServer({0.5: "breaks JSON", 1: None})
    write_log(study.folder / "log {x}.jsonl")
    settings = {
        "greedy": None,
        "today": {},
        "mild": {"presence_penalty": 0.5},
        "firm": {"presence_penalty": 1},
    }
    with running(server) as host:
        study.configure(
            studies=["sampling"],
            servers={
                "s": {"url": f"http://{host}/v1", "model": "m", "local": False, "tokenizer": "models/target"}
            },
            sampling={
                "server": "s",
                "prompts": "log {x}.jsonl",
                "max_new_tokens": None,
                "settings": settings,
            },
        )
        study.run(REPORT)
        assert not study.pending()
    costs, checked, generations = (
        pd.read_parquet(study.folder / f"results/sampling/{name}.parquet")
        for name in ("costs", "checked", "generations")
    )
    assert costs[costs["recommended"]]["setting"].tolist() == ["firm"]
    assert "but it harms valid JSON" in study.report() and "were cut at" not in study.report()
    assert {body["max_tokens"] for body in server.bodies} == {700}
    assert len(server.bodies) == len(checked) + len(generations)
    looked_up = [body for body in server.bodies if body["messages"][0]["content"].startswith("Look up")]
    assert {body["tools"][0]["function"]["parameters"] == SCHEMA for body in looked_up} == {True}
    assert checked["tool_calls_valid"].dropna().tolist() == [True] * checked["tool_calls"].count() != []
