"""The engine behind OpenAI's routes."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from aiohttp import web
from pydantic import ValidationError

from inferlab.engine.batching import Engine
from inferlab.engine.completion import Token
from inferlab.engine.server.protocol import Body, ChatBody, CompletionBody, Json
from inferlab.engine.server.text_stream import TextStream
from inferlab.engine.server.worker import Inbox, Worker
from inferlab.errors import InputError
from inferlab.formats.tool_calls import ToolCall
from inferlab.formats.written_calls import split_calls, text_before_calls
from inferlab.settings import describe_mistakes

MAX_BODY_BYTES = 4 * 2**20
BODY_TIMEOUT_S = 30
PIECE_CHARACTERS, TOKENS_OF_A_CUT = 16_384, 8  # a cut can split a token into several


class EngineError(Exception):
    pass


class Piece(NamedTuple):
    text: str
    token: Token
    reason: str | None
    calls: tuple[ToolCall, ...] = ()


async def _with_calls(pieces: AsyncIterator[Piece]) -> AsyncIterator[Piece]:
    """What may be a call of a tool is held back, and comes whole with the last token."""
    written, sent = "", 0
    async for piece in pieces:
        written += piece.text
        said, calls = split_calls(written) if piece.reason else (text_before_calls(written), ())
        reason = "tool_calls" if calls and piece.reason == "stop" else piece.reason
        yield Piece(said[sent:], piece.token, reason, calls)
        sent = max(sent, len(said))


def _error(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message[:2000], "type": kind, "param": None, "code": status}}


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response(_error(status, message), status=status)


class Routes:
    def __init__(self, engine: Engine, model: str, max_queue: int) -> None:
        self._engine, self._model, self._worker = engine, model, Worker(engine)
        self._most_requests = engine.scheduler.max_num_seqs + max_queue
        self._pieces = engine.tokenizer.pieces

    def application(self) -> web.Application:
        async def stop(_: web.Application) -> None:
            await asyncio.to_thread(self._worker.stop)

        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/v1/chat/completions", partial(self._complete, ChatBody))
        app.router.add_post("/v1/completions", partial(self._complete, CompletionBody))
        app.on_cleanup.append(stop)
        return app

    async def _models(self, request: web.Request) -> web.Response:
        device = self._engine.runner.device
        model = {"id": self._model, "object": "model", "created": 0, "owned_by": "inferlab"}
        facts = {
            "max_model_len": self._engine.max_length,
            "device": device.describe(),
            "gpus": device.gpu_uuids(),
            "speculates": self._engine.speculates,
        }
        return web.json_response({"object": "list", "data": [model | facts]})

    async def _complete(self, kind: type[Body], request: web.Request) -> web.StreamResponse:
        try:
            body = kind.model_validate_json(await asyncio.wait_for(request.read(), BODY_TIMEOUT_S))
            await self._refuse_long(body.text())
            prompt = body.prompt_ids(self._engine.tokenizer)
            budget = body.max_tokens or max(1, self._engine.max_length - len(prompt))
            completion = self._engine.prepare(
                prompt, budget, body, body.seed, body.alternatives() or 0, body.ignore_eos
            )
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, f"The body is larger than {MAX_BODY_BYTES} bytes.")
        except TimeoutError:
            return _refusal(408, f"The body did not arrive within {BODY_TIMEOUT_S} s.")
        except ValidationError as error:
            return _refusal(400, describe_mistakes(error).strip())
        except InputError as error:
            return _refusal(400, str(error))
        if len(self._worker.inboxes) >= self._most_requests:
            return _refusal(503, "The queue is full.")
        with self._worker.running(completion) as inbox:
            pieces = self._read(inbox, body)
            if body.offered_tools():
                pieces = _with_calls(pieces)
            if body.stream:
                return await self._stream(request, body, len(prompt), pieces)
            try:
                whole = [piece async for piece in pieces]
            except EngineError as error:
                return _refusal(500, str(error))
        choices = self._choices(body, whole)
        return web.json_response(body.envelope(self._model) | choices | _usage(len(prompt), len(whole)))

    async def _refuse_long(self, text: str) -> None:
        """In pieces, so that other requests go on, and no more is tokenised than the context holds."""
        tokens, limit = 0, self._engine.max_length
        for start in range(0, len(text) - PIECE_CHARACTERS, PIECE_CHARACTERS):
            piece = text[start : start + PIECE_CHARACTERS]
            tokens += len(self._engine.tokenizer.encode(piece, special=False)) - TOKENS_OF_A_CUT
            if tokens > limit:
                raise InputError(
                    f"A prompt of {len(text)} characters does not fit the context of {limit} tokens."
                )
            await asyncio.sleep(0)

    async def _read(self, inbox: Inbox, body: Body) -> AsyncIterator[Piece]:
        text = TextStream(self._engine.tokenizer, [body.stop] if isinstance(body.stop, str) else body.stop)
        reason = None
        while reason is None:
            if isinstance(update := await inbox.get(), Exception):
                raise EngineError(f"The engine failed: {type(update).__name__}.")
            token, reason = update
            piece = text.push(token.id, is_last=reason is not None)
            reason = "stop" if text.stopped else reason
            yield Piece(piece, token, reason)

    def _choices(self, body: Body, pieces: list[Piece]) -> Json:
        text, tokens = "".join(piece.text for piece in pieces), [piece.token for piece in pieces]
        choice = body.choice(text, tokens, self._pieces, pieces[-1].calls)
        return {"choices": [choice | {"index": 0, "finish_reason": pieces[-1].reason}]}

    async def _stream(
        self,
        request: web.Request,
        body: Body,
        prompt_tokens: int,
        pieces: AsyncIterator[Piece],
    ) -> web.StreamResponse:
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
        )
        envelope, count = body.envelope(self._model), 0

        async def send(event: Json) -> None:
            await response.write(f"data: {json.dumps(event)}\n\n".encode())

        with suppress(ConnectionError):
            await response.prepare(request)
            if isinstance(body, ChatBody):
                opening = {"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}
                await send(envelope | {"choices": [opening]})
            try:
                async for piece in pieces:
                    count += 1
                    await send(envelope | self._choices(body, [piece]))
                if body.stream_options.include_usage:
                    await send(envelope | {"choices": []} | _usage(prompt_tokens, count))
            except EngineError as error:
                await send(_error(500, str(error)))
            await response.write_eof(b"data: [DONE]\n\n")
        return response


def _usage(prompt_tokens: int, completion_tokens: int) -> Json:
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    cached = {"prompt_tokens_details": {"cached_tokens": 0}}
    return {"usage": counts | cached | {"total_tokens": prompt_tokens + completion_tokens}}
