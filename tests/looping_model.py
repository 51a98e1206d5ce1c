"""A made-up model with a known truth: it loops without a penalty, and each penalty has a fault or none."""

import json
import math
import re
from random import Random

from aiohttp import web

from scripted_server import Script, delta, event

STUCK = "and on and on it goes, " * 20
GERMAN = "Die Fähre verlässt den Hafen jeden Morgen und kommt am Abend zurück."
ENGLISH = "The ferry leaves the harbour every morning and comes back in the evening."
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TOOLS = [{"name": "timetable", "input_schema": SCHEMA}]


def _result(question):
    numbers = list(map(int, re.findall(r"\d+", question)))
    if asked := re.search(r"What is (\w+)'s account", question):
        return int(re.search(rf"{asked[1]}'s account is (\d+)", question)[1])
    return max(numbers) if "largest" in question else sum(numbers) if "+" in question else math.prod(numbers)


def answer_to(question, seed, fault):
    """The text, the calls and the finish reason. A fault shows in half of the answers that it could."""
    shown = fault if Random(seed).random() < 0.5 else None
    if question.startswith("Sing") and fault == "base":
        return STUCK, [], "length"
    if question.startswith("Look up"):
        arguments = '{"prot": "Kiel"}' if shown == "breaks calls" else '{"port": "Kiel"}'
        return "", [{"name": "timetable", "arguments": arguments}], "tool_calls"
    if question.startswith("Fill in") or "JSON" in question:
        is_broken = shown == "breaks JSON" or (shown == "breaks the user's JSON" and "JSON" not in question)
        return '{"a": 1, b: 2}' if is_broken else '{"a": 1}', [], "stop"
    if "number only" in question:
        return str(_result(question) + (shown == "miscounts")), [], "stop"
    return ENGLISH if shown == "changes language" else GERMAN, [], "length" if shown == "rambles" else "stop"


def write_log(path):
    """As Anthropic's API would have answered."""
    rows = []
    for task, count in (("Sing", 20), ("Look up", 4), ("Fill in", 4), ("Erzähle", 6)):
        for number in range(count):
            text, calls, reason = answer_to(question := f"{task} {number}.", number, "base")
            content = [{"type": "text", "text": text}]
            content += [
                {"type": "tool_use", "id": "a", "name": "timetable", "input": {"port": "Kiel"}}
            ] * len(calls)
            usage = {"output_tokens": 700 if reason == "length" else 20}
            request = {"messages": [{"role": "user", "content": question}]} | (
                {"tools": TOOLS} if calls else {}
            )
            rows.append(
                {"request": request, "response": {"content": content, "stop_reason": reason, "usage": usage}}
            )
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


class LoopingServer(Script):
    """`faults` is by presence penalty."""

    def __init__(self, faults, most_tokens=math.inf):
        super().__init__()
        self.by_penalty, self.most_tokens = {0: "base"} | faults, most_tokens

    async def _answer(self, request):
        self.bodies.append(body := await request.json())
        if body["max_tokens"] > self.most_tokens:
            return web.json_response(
                {"error": {"message": "It exceeds the maximum context length."}}, status=400
            )
        question, fault = body["messages"][-1]["content"], self.by_penalty[body["presence_penalty"]]
        text, calls, reason = answer_to(question, body["seed"], fault)
        events = [delta(role="assistant"), delta(content=text)]
        for index, call in enumerate(calls if "tools" in body else []):
            pieces = [{"name": call["name"]}, *({"arguments": each} for each in call["arguments"])]
            events += [delta(tool_calls=[{"index": index, "function": piece}]) for piece in pieces]
        usage = {"prompt_tokens": 9, "completion_tokens": body["max_tokens"] if reason == "length" else 20}
        events += [delta(reason), event(choices=[], usage=usage)]
        return web.Response(body=b"".join(events), content_type="text/event-stream")
