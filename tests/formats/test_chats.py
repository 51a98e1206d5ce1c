import json

import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats.prompts import read_prompt_file, read_prompts
from inferlab.formats.settings import FileLayout
from inferlab.studies.dissect.settings import Case


def said(*turns):
    return [{"role": role, "content": content} for role, content in turns]


CHAT = said(("system", "Be brief."), ("user", "A river?"), ("assistant", "The Elbe."), ("user", "Its mouth?"))
ANSWER = {"role": "assistant", "content": "Cuxhaven."}
IN_PARTS = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in [*CHAT, ANSWER]]
NAMES = {"system": "system", "user": "human", "assistant": "gpt"}
SHAREGPT = [{"from": NAMES[turn["role"]], "value": turn["content"]} for turn in [*CHAT, ANSWER]]
IMAGE = said(
    ("user", [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": "x"}}])
)


def saved(tmp_path, rows, suffix=".jsonl"):
    path = tmp_path / f"chats{suffix}"
    if suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        getattr(pd.DataFrame(rows), f"to_{suffix[1:]}")(path)
    return path


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize(
    "row",
    [
        {"messages": [*CHAT, ANSWER]},
        {"id": "a", "text": "unused", "messages": IN_PARTS},
        {"conversations": SHAREGPT},
        {"system": "Be brief.", "conversations": SHAREGPT[1:]},
        {
            "custom_id": "a",
            "body": {"messages": CHAT},
            "response": {"body": {"choices": [{"message": ANSWER}]}},
        },
        {"request": {"messages": CHAT}, "response": "Cuxhaven."},
        {"prompt": CHAT, "completion": "Cuxhaven."},
    ],
)
def test_a_chat_keeps_its_history_and_its_last_answer_is_the_logged_one(tmp_path, row, suffix):
    (prompt,) = read_prompts(saved(tmp_path, [row], suffix))
    assert (prompt.messages(), prompt.text, prompt.chat.answers[0].text) == (CHAT, "Its mouth?", "Cuxhaven.")


def test_plain_prompts_need_no_id_and_may_stand_among_chats(tmp_path):
    prompts = read_prompts(saved(tmp_path, [{"prompt": "[1, 2]"}, {"messages": CHAT}, {"prompt": CHAT}]))
    assert [each.messages() for each in prompts] == [said(("user", "[1, 2]")), CHAT, CHAT]
    assert [each.id for each in prompts] == ["row-1", "row-2", "row-3"]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        (said(("system", "Be brief."), ("assistant", "Hello.")), "no user turn"),
        ([], "no user turn"),
        (IMAGE, "turn 1 has a part of the type 'image_url'"),
        ([{"role": "user", "content": "What is it?", "images": ["x"]}], "has an image"),
        (said(("narrator", "Once")), "the role 'narrator'"),
    ],
)
def test_a_bad_chat_is_named_or_left_out_on_request(tmp_path, messages, cause):
    path = saved(tmp_path, [{"messages": CHAT}, {"messages": messages}])
    with pytest.raises(InputError, match=f"chats.jsonl, line 2, messages: .*{cause}.*skip_bad_chats"):
        read_prompts(path)
    file = read_prompt_file(path, FileLayout(skip_bad_chats=True))
    assert len(file.prompts) == len(file.skipped) == 1


@pytest.mark.parametrize(("field", "value"), [("text", "Hello"), ("messages", CHAT)])
def test_any_column_can_be_mapped(tmp_path, field, value):
    path = saved(tmp_path, [{"Log": {"Sent": value}, "id": 1}] * 2)
    prompts = read_prompts(path, stated=FileLayout(columns={field: "Log.Sent", "id": None}))
    assert [each.text for each in prompts] == ["Hello" if field == "text" else "Its mouth?"] * 2


def test_a_case_takes_a_chat_too():
    assert [turn.model_dump() for turn in Case(model="m", messages=IN_PARTS).messages] == CHAT
