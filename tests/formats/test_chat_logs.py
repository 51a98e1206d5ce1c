"""Logs in each API's words. Of twenty answers, six loop."""

import json

import pandas as pd
import pytest
from openai.types.chat import ChatCompletionMessageParam, ChatCompletionToolParam
from pydantic import TypeAdapter

from inferlab.errors import InputError
from inferlab.formats.chats import Answer
from inferlab.formats.prompts import read_prompt_file, read_prompts
from inferlab.formats.settings import FileLayout
from inferlab.studies.sampling.analyze_log import file_facts, log_rates, logged_answers
from inferlab.studies.sampling.tables import NOT_KNOWN

STUCK, FINE = "The ferry leaves at noon, or so they say. " * 14 + "The ferry", "The ferry leaves at noon."
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TOOL = {"name": "timetable", "description": "Departures.", "parameters": SCHEMA}
ARGUMENTS = {"port": "Kiel"}
CALL = {"id": "c1", "type": "function", "function": {"name": "timetable", "arguments": json.dumps(ARGUMENTS)}}
SENT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "12:00", "tool_call_id": "c1"},
]
TOOLS = [{"type": "function", "function": TOOL}]


def block(kind, **fields):
    return {"type": kind, **fields}


def openai_chat(text, thought, arguments, cut):
    calls = (
        [CALL | {"function": {"name": "timetable", "arguments": json.dumps(arguments)}}]
        if arguments
        else None
    )
    message = {"role": "assistant", "content": text, "reasoning_content": thought, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}
    return {
        "request": {"messages": SENT, "tools": TOOLS},
        "response": {"choices": [choice], "usage": {"completion_tokens": 300}},
    }


def openai_stream(text, thought, arguments, cut):
    written = json.dumps(arguments) if arguments else ""
    pieces = (
        [{"name": "timetable"}, {"arguments": written[:9]}, {"arguments": written[9:]}] if written else []
    )
    deltas = [{"reasoning": thought}, {"content": text and text[:5]}, {"content": text and text[5:]}]
    deltas += [{"tool_calls": [{"index": 0, "function": piece}]} for piece in pieces]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "finish_reason": "length" if cut else "stop"}]})
    return {"messages": SENT, "tools": TOOLS, "response": [*chunks, {"usage": {"completion_tokens": 300}}]}


def openai_responses(text, thought, arguments, cut):
    call = block("function_call", call_id="c1", id="fc_1", name="timetable", arguments=json.dumps(ARGUMENTS))
    output = [block("reasoning", summary=[block("summary_text", text=thought)] if thought else [])]
    output += [block("message", role="assistant", content=[block("output_text", text=text)])] if text else []
    output += [call | {"arguments": json.dumps(arguments)}] if arguments else []
    asked = {"role": "user", "content": [block("input_text", text="When?")]}
    return {
        "request": {
            "instructions": "Be brief.",
            "input": [
                asked,
                block("reasoning", summary=[]),
                call,
                block("function_call_output", call_id="c1", output="12:00"),
            ],
            "tools": [block("function", **TOOL), block("web_search")],
        },
        "response": {
            "object": "response",
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "error": None,
            "output": output,
            "usage": {"output_tokens": 300},
        },
    }


def anthropic(text, thought, arguments, cut):
    call = block("tool_use", id="c1", name="timetable", input=ARGUMENTS)
    content = [
        block("thinking", thinking=thought, signature="s")
        if thought
        else block("redacted_thinking", data="x")
    ]
    content += [block("text", text=text)] if text else []
    content += [call | {"input": arguments}] if arguments else []
    result = block("tool_result", tool_use_id="c1", content=[block("text", text="12:00")])
    return {
        "request": {
            "system": [block("text", text="Be brief.", cache_control={"type": "ephemeral"})],
            "messages": [
                {"role": "user", "content": [block("text", text="When?")]},
                {"role": "assistant", "content": [call]},
                {"role": "user", "content": [result]},
            ],
            "tools": [{"name": "timetable", "description": "Departures.", "input_schema": SCHEMA}],
        },
        "response": block(
            "message",
            role="assistant",
            content=content,
            stop_reason="max_tokens" if cut else "tool_use" if arguments else "end_turn",
            usage={"output_tokens": 300},
        ),
    }


def opentelemetry(text, thought, arguments, cut):
    call = block("tool_call", id="c1", name="timetable", arguments=ARGUMENTS)
    parts = [block(kind, content=said) for kind, said in (("reasoning", thought), ("text", text)) if said]
    parts += [call | {"arguments": arguments}] if arguments else []
    reason = "length" if cut else "tool_call" if arguments else "stop"
    return {
        "gen_ai.system_instructions": [block("text", content="Be brief.")],
        "gen_ai.tool.definitions": [block("function", **TOOL)],
        "gen_ai.input.messages": [
            {"role": "user", "parts": [block("text", content="When?")]},
            {"role": "assistant", "parts": [call]},
            {"role": "tool", "parts": [block("tool_call_response", id="c1", response="12:00")]},
        ],
        "gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": reason}],
        "gen_ai.usage.output_tokens": 300,
    }


APIS = [openai_chat, openai_stream, openai_responses, anthropic, opentelemetry]
ANSWERS = [
    *[(STUCK, None, None, True), (None, STUCK, None, True), (None, None, {"port": STUCK}, True)] * 2,
    *[(FINE, None, None, False), (None, None, ARGUMENTS, False)] * 5,
    *[(FINE, "Let me see.", ARGUMENTS, False)] * 4,
]


def saved(tmp_path, rows, form="jsonl"):
    path = tmp_path / f"log.{form.split()[-1]}"
    if form == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif form == "parquet":
        pd.DataFrame(rows).to_parquet(path)
    elif form == "flattened csv":
        pd.json_normalize(rows, max_level=1).to_csv(path)
    else:
        pd.DataFrame(rows).map(json.dumps).to_csv(path)
    return path


def overall(path, **layout):
    return log_rates(logged_answers(read_prompt_file(path, FileLayout(**layout)).logged))[0]


def assert_is_the_log(path):
    rates = overall(path)
    counts = [rates[name] for name in ("answers", "judged", "looping_in_reasoning", "looping_in_tool_calls")]
    assert (rates["loop_pct"], counts) == (pytest.approx(30), [20, 20, 2, 2])
    for prompt in read_prompts(path):
        assert (prompt.messages(), prompt.chat.options()) == (SENT, {"tools": TOOLS})
        assert prompt.chat.answers[0].tokens == 300


@pytest.mark.parametrize("form", ["jsonl", "csv", "flattened csv", "parquet"])
@pytest.mark.parametrize("api", APIS)
def test_every_api_gives_the_same_rate_and_the_same_request(tmp_path, api, form):
    assert_is_the_log(saved(tmp_path, [api(*answer) for answer in ANSWERS], form))


def test_what_is_sent_is_what_openais_own_types_take():
    assert TypeAdapter(list[ChatCompletionMessageParam]).validate_python(SENT)
    assert TypeAdapter(list[ChatCompletionToolParam]).validate_python(TOOLS) == TOOLS


def test_one_log_may_mix_the_apis(tmp_path):
    assert_is_the_log(saved(tmp_path, [APIS[n % 5](*answer) for n, answer in enumerate(ANSWERS)]))


def test_otlp_spans_are_read_and_the_others_counted(tmp_path):
    def span(attributes):
        return {
            "attributes": [
                {"key": key, "value": {"stringValue": json.dumps(each)}} for key, each in attributes.items()
            ]
        }

    spans = [span({"http.route": "/"}), *(span(opentelemetry(*answer)) for answer in ANSWERS)]
    assert_is_the_log(path := saved(tmp_path, [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}]))
    assert file_facts(read_prompt_file(path))["other_rows"] == 1


@pytest.mark.parametrize("api", [openai_chat, opentelemetry])
def test_every_choice_is_an_answer(tmp_path, api):
    def choices(row):
        return row.get("gen_ai.output.messages") or row["response"]["choices"]

    rows = [api(FINE, None, None, False) for _ in ANSWERS]
    for row, answer in zip(rows, ANSWERS, strict=True):
        choices(row).extend(choices(api(*answer)))
    rates = overall(path := saved(tmp_path, rows))
    assert (rates["answers"], rates["loop_pct"]) == (40, pytest.approx(15))
    assert sum(answer.tokens for answer in read_prompts(path)[0].chat.answers) == 300


def test_no_answer_is_dropped_uncounted(tmp_path):
    asked = [{"role": "user", "content": "When?"}]
    responses = [
        {"error": {"message": "Overloaded"}},
        {
            "choices": [
                {"message": {"content": None, "refusal": "I cannot help with that."}, "finish_reason": "stop"}
            ]
        },
        {"choices": [{"message": {"role": "assistant"}, "finish_reason": "length"}, 7]},
        {"candidates": []},
        '{"id": "a", "choices": [{"message": {"content": "cut by the logg',
        {"output": [block("image_generation_call", result="x")], "status": "completed"},
        {"choices": [{"text": "The fer", "finish_reason": "length"}]},
        '{"message": "This JSON is the answer itself."}',
        None,
    ]
    picture = [
        {"role": "user", "content": [block("image", source={})]},
        {"role": "assistant", "content": STUCK},
    ]
    path = saved(
        tmp_path, [*({"messages": asked, "response": each} for each in responses), {"messages": picture}]
    )
    rates = overall(path, skip_bad_chats=True)
    assert [rates[name] for name in ("answers", "judged", "looping", "not_known")] == [10, 3, 1, 7]
    causes = {column: rates[column] for column in NOT_KNOWN.values()}
    assert causes == {"empty": 1, "too_short": 1, "failed": 1, "not_text": 1, "unreadable": 3}
    facts = file_facts(read_prompt_file(path, FileLayout(skip_bad_chats=True)))
    assert (facts["chats"], facts["skipped"], facts["unanswered"]) == (9, 1, 1)


def test_the_same_call_again_and_again_is_a_loop(tmp_path):
    answer = {"role": "assistant", "tool_calls": [CALL] * 30}
    assert (
        overall(saved(tmp_path, [{"messages": [*SENT, answer], "finish_reason": "length"}]))["looping"] == 1
    )


def test_a_response_that_continues_an_earlier_one_gets_its_history(tmp_path):
    call = block("function_call", call_id="c1", name="timetable", arguments=json.dumps(ARGUMENTS))
    result = block("function_call_output", call_id="c1", output="12:00")
    rows = [
        {
            "request": {"instructions": "Be kind.", "input": "When?"},
            "response": {"id": "r1", "output": [call]},
        },
        {"request": {"instructions": "Be brief.", "input": [result], "previous_response_id": "r1"}},
    ]
    assert read_prompts(saved(tmp_path, rows))[1].messages() == SENT
    with pytest.raises(InputError, match=r"line 1, request\.input: its previous_response_id"):
        read_prompts(saved(tmp_path, rows[1:]))


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        (
            {"tool_choice": block("tool", name="timetable", disable_parallel_tool_use=True)},
            {"tool_choice": block("function", function={"name": "timetable"}), "parallel_tool_calls": False},
        ),
        ({"tool_choice": block("any")}, {"tool_choice": "required"}),
        ({"tool_choice": "none"}, {"tool_choice": "none"}),
        (
            {"text": {"format": block("json_schema", name="port", schema=SCHEMA)}},
            {"response_format": block("json_schema", json_schema={"name": "port", "schema": SCHEMA})},
        ),
    ],
)
def test_a_requests_options_are_put_in_openais_words(tmp_path, fields, sent):
    (prompt,) = read_prompts(saved(tmp_path, [{"request": {"messages": SENT, "tools": TOOLS} | fields}]))
    assert prompt.chat.options() == {"tools": TOOLS} | sent


def test_calls_without_ids_get_them(tmp_path):
    turns = [("human", "When?"), ("function_call", json.dumps({"name": "timetable", "arguments": ARGUMENTS}))]
    row = {
        "conversations": [{"from": role, "value": text} for role, text in [*turns, ("observation", "12:00")]]
    }
    (prompt,) = read_prompts(saved(tmp_path, [row | {"system": "Be brief.", "tools": json.dumps([TOOL])}]))
    assert json.dumps(prompt.messages()) == json.dumps(SENT).replace("c1", "call00000")
    assert prompt.chat.options() == {"tools": TOOLS}


@pytest.mark.parametrize("form", ["jsonl", "flattened csv"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": '[{"role": "user", "content": "Hi"'}, "messages: .* is not a list"),
        ({"messages": "Hi"}, "messages: .* is not a list"),
        ({"messages": [{"speaker": "user", "content": "Hi"}]}, "messages: turn 1 has the role"),
        ({"messages": SENT, "tools": '[{"name": "timeta'}, "messages: tool 1 is"),
    ],
)
def test_a_malformed_cell_beside_a_text_is_refused(tmp_path, row, cause, form):
    with pytest.raises(InputError, match=rf"line \d, {cause}"):
        read_prompts(saved(tmp_path, [{"text": "Hello"}, {"text": "Hello"} | row], form))


def test_alpacas_input_is_not_taken_for_the_prompt(tmp_path):
    with pytest.raises(InputError, match="input and instruction could both be the prompt"):
        read_prompts(saved(tmp_path, [{"instruction": "Translate.", "input": "Hallo", "output": "Hello"}]))


def test_fields_at_the_top_of_a_row_are_told_from_a_data_sets_columns(tmp_path):
    row = openai_responses(STUCK, None, None, True)
    row = row["request"] | row["response"] | {"text": {"format": block("text")}}
    (prompt,) = read_prompts(saved(tmp_path, [row]))
    assert (prompt.messages(), prompt.chat.answers) == (SENT, (Answer(STUCK, "", "length", 300),))
    (prompt,) = read_prompts(saved(tmp_path, [{"prompt": "Which?", "choices": ["a", "b"], "output": "a"}]))
    assert prompt.chat.answers == ()
