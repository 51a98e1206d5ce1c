"""Ollama's own API. Its /v1 cannot be sent top_k, min_p or a repetition penalty, and applies its own."""

from typing import Any

from inferlab.client.ask import Ask
from inferlab.client.dialects import Json
from inferlab.formats.tool_calls import offered_tools, with_parsed_arguments


def native_body(model: str, ask: Ask, options: Json) -> Json:
    messages = [
        {"tool_name" if name == "name" else name: value for name, value in message.items()}
        for message in with_parsed_arguments(ask.messages)
    ]
    body: Json = {"model": model, "messages": messages, "stream": ask.stream}
    if tools := offered_tools(ask.options):
        body["tools"] = tools
    if stated := ask.options.get("response_format"):
        body["format"] = stated.get("json_schema", {}).get("schema") or "json"
    body["options"] = options | {"seed": ask.seed, "num_predict": ask.max_tokens}
    if ask.top_logprobs is not None:
        body |= {"logprobs": True, "top_logprobs": ask.top_logprobs}
    return body


def as_openai_event(line: Any) -> Any:
    if not isinstance(line, dict) or not isinstance(message := line.get("message"), dict):
        return line
    delta = {"content": message.get("content"), "reasoning": message.get("thinking")}
    choice: Json = {"delta": delta | {"tool_calls": message.get("tool_calls")}}
    choice["logprobs"] = {"content": line.get("logprobs")}
    event: Json = {"choices": [choice]}
    if line.get("done"):
        choice["finish_reason"] = line.get("done_reason") or "stop"
        # Go's encoder leaves a count of 0 out.
        event["usage"] = {
            "prompt_tokens": line.get("prompt_eval_count", 0),
            "completion_tokens": line.get("eval_count", 0),
        }
    return event
