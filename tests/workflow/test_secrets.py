"""No key is stored or printed, and no user's text is in a report, through the workflow."""

import json
import re
import shutil

import pandas as pd
import pytest
import yaml
from matplotlib.text import Text

from inferlab.pipeline.config import STUDIES
from inferlab.pipeline.study_folder import create_study_folder
from inferlab.records.stamp import read_stamp
from inferlab.report.ledger import Ledger
from inferlab.workflow_root import WORKFLOW_ROOT
from scripted_server import Telltale, running
from tiny import save_tiny_model
from tiny_study import REPORT, Study, inferlab

KEYS = {"IN_HEADER": "Zq7vK2mXw9Lp4RtB", "IN_URL": "Hd3sJ8uNf5Ge1WaT", "typed": "Yb6cM0oPi2Xr7VkQ"}
PRIVATE = "quillon"  # in every private text, id and label
LOOP = f"Send it to Ada {PRIVATE} at Elm Street. " * 40


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def configure(study, **config):
    (study.folder / "config/config.yaml").write_text(yaml.safe_dump(config))


def new_study(folder):
    """With items of which a server that `refuses_one` refuses the second."""
    create_study_folder(folder)
    (folder / "source").symlink_to(WORKFLOW_ROOT)  # its jobs run the code that is under test
    items = [
        {"id": f"{PRIVATE}-{n}", "text": f"Is {PRIVATE} {n}?", "options": ["a", "b"], "label": "A"}
        for n in range(3)
    ]
    write_lines(folder / "items.jsonl", items)
    return Study(folder)


def refuses_one(body):
    return f"{PRIVATE} 1?" in body["messages"][0]["content"]


LOADS = {
    "server": "s",
    "items": "items.jsonl",
    "levels": [1, 2],
    "generation": {"requests": 2, "output_tokens": 2},
}


def contents(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_json() + json.dumps(read_stamp(path))
    return path.read_text(errors="replace")


def test_keys_in_a_header_and_a_path_are_in_no_file_and_not_on_the_terminal(tmp_path, monkeypatch):
    for name in ("IN_HEADER", "IN_URL"):
        monkeypatch.setenv(name, KEYS[name])
    study, script = new_study(tmp_path / "study"), Telltale(refuses_one)
    with running(script) as host:
        url = f"http://{host}/{KEYS['typed']}/${{IN_URL}}/v1"
        server = {"url": url, "model": "m", "local": False, "headers": {"X-Auth": "token=${IN_HEADER}"}}
        configure(study, studies=["concurrency"], servers={"s": server}, concurrency=LOADS)
        output = study.run(REPORT)
    output += study.run("results/concurrency/readout.parquet", "--force", succeeds=False)
    files = [path for path in study.folder.rglob("*") if path.is_file() and path.name != "config.yaml"]
    kept = output + "".join(map(contents, files))
    assert "token=[key]" in contents(study.folder / "results/concurrency/readout_failures.parquet")
    assert f"http://{host}/[path-" in output and [name for name, key in KEYS.items() if key in kept] == []


@pytest.fixture(scope="module")
def private_study(tmp_path_factory):
    study = new_study(tmp_path_factory.mktemp("private") / "study")
    model = str(save_tiny_model(study.folder / "model"))
    chats = [
        {
            "id": f"ada.{PRIVATE}{n}@mail.test",
            "category": f"{PRIVATE} {n % 2}",
            "language": ["en", PRIVATE][n % 2],
            "messages": [
                {"role": "user", "content": f"I am {PRIVATE} {n}"},
                {"role": "assistant", "content": LOOP},
            ],
        }
        for n in range(2)
    ]
    write_lines(
        study.folder / "chats.jsonl", [*chats, {"id": "x", "messages": [{"role": PRIVATE, "content": "a"}]}]
    )
    case = {
        "model": model,
        "documents": [{"name": PRIVATE, "text": LOOP[:80]}],
        "user": PRIVATE,
        "max_output_tokens": 4,
        "samples": 1,
        "policy": {"max_prompt_tokens": 5, "expected_first_token": PRIVATE},
    }
    (study.folder / "case.yaml").write_text(yaml.safe_dump(case))
    prompts = {"prompts": "chats.jsonl", "layout": {"skip_bad_chats": True}}
    speculative = {"target": model, "methods": ["ngram"], "k": [1], "max_new_tokens": 24, "repeats": 1}
    answering = Telltale(refuses_one)
    answering.letters = lambda script: {"ABB"[len(script.bodies) % 3]: -0.1}  # so that choices differ
    with running(answering) as host:
        study.config = {
            "studies": ["sampling", "speculative", "concurrency", "dissect"],
            "device": "cpu",
            "servers": {"s": {"url": f"http://{host}/v1", "model": "m", "local": False, "tokenizer": model}},
            "sampling": prompts
            | {"server": "s", "max_new_tokens": 200, "settings": {"greedy": {"temperature": 0}}},
            "speculative": prompts | speculative,
            "concurrency": LOADS,
            "dissect": {"cases": {"one": "case.yaml"}},
        }
        configure(study, **study.config)
        study.run(REPORT)
        yield study


def all_that_is_shown(study, name, **options):
    """Of a section, with the words in its figures."""
    results = study.folder / "results"
    tables = [
        str(study.folder / each["path"]) for each in read_stamp(results / "report/numbers.parquet")["inputs"]
    ]
    section = STUDIES[name].reporting().section(Ledger(results, tables, **options))
    figures = [each.figure for each in section.exhibits if each.figure]
    cells = [cell for each in section.exhibits for row in each.rows for cell in row]
    labels = [text.get_text() for figure in figures for text in figure.findobj(Text)]
    return " ".join([*map(str, section.decisions), *cells, *labels])


def test_no_file_of_the_report_holds_a_users_text_or_id(private_study):
    results = private_study.folder / "results"
    files = [path for path in results.rglob("*.*") if path.relative_to(results).parts[0].startswith("report")]
    assert len(files) > 10 and [path.name for path in files if PRIVATE in contents(path).lower()] == []
    assert not re.search("word word|“", private_study.report()), "an answer or a token is quoted"


@pytest.mark.parametrize("name", ["sampling", "speculative", "concurrency", "dissect"])
def test_a_section_and_its_figures_quote_only_on_request(private_study, name):
    assert not re.search(f"{PRIVATE}|“", all_that_is_shown(private_study, name))
    assert PRIVATE in all_that_is_shown(private_study, name, quotes_user_text=True)


def test_what_is_withheld_is_found_by_its_row(private_study):
    results = private_study.folder / "results"
    places = set(re.findall(r"`([\w/]+) row (\d+)`", private_study.report()))
    found = {table: pd.read_parquet(results / f"{table}.parquet").iloc[int(row)] for table, row in places}
    for table in (
        "sampling/logged",
        "sampling/generations",
        "concurrency/decisions",
        "concurrency/readout_failures",
    ):
        assert PRIVATE in found[table].to_json()
    identifier = re.search(r'"(sampling\.generations\.[^"]+)"', private_study.report())[1]
    assert inferlab("trace", identifier, "--results", results)[0] == 0


def test_the_config_can_ask_for_quotes(private_study, tmp_path):
    study = Study(shutil.copytree(private_study.folder, tmp_path / "study", symlinks=True))
    configure(study, **private_study.config, quote_user_text=True)
    study.run(REPORT)
    assert f"ada.{PRIVATE}0@mail.test" in study.report()
