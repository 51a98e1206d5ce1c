"""An OpenAI-style server that batches continuously, and sleeps for each step. It shares no code with the simulator.

As a program: python tests/batching_server.py PORT [STEP_S]
"""

import asyncio
import sys
from dataclasses import dataclass, field

from aiohttp import web

from scripted_server import delta, event

TEMPLATE_TOKENS, CONTEXT = 5, 2048


@dataclass(eq=False)
class Sequence:
    prompt_left: int
    answer_left: int
    tokens: asyncio.Queue = field(default_factory=asyncio.Queue)


class BatchingServer:
    def __init__(self, step_s=0.02, token_s=0.0004, seats=6, budget=128, others_per_step=0, has_metrics=True):
        self.step_s, self.token_s, self.seats, self.budget = step_s, token_s, seats, budget
        self.others_per_step, self.has_metrics = others_per_step, has_metrics
        self.sequences, self.prompts, self.generated, self.most_in_flight = [], [], 0, 0
        self._stepping = None

    def application(self):
        async def models(request):
            return web.json_response(
                {"data": [{"id": "m", "max_model_len": CONTEXT, "created": id(request)}]}
            )

        async def version(request):
            return web.json_response({"version": f"step {self.step_s}"})

        async def metrics(request):
            return web.Response(
                text=f'vllm:generation_tokens_total{{model_name="m"}} {self.generated:.1f}\n'
                'vllm:cache_config_info{block_size="16",num_gpu_blocks="4000"} 1.0\n'
            )

        app = web.Application()
        app.add_routes([web.get("/v1/models", models), web.post("/v1/chat/completions", self._answer)])
        if self.has_metrics:
            app.add_routes([web.get("/version", version), web.get("/metrics", metrics)])
        return app

    async def _step(self):
        while self.sequences:
            budget, stepped = self.budget, []
            for sequence in self.sequences[: self.seats]:
                if tokens := min(budget, sequence.prompt_left or 1):
                    budget -= tokens
                    sequence.prompt_left = max(0, sequence.prompt_left - tokens)
                    stepped += [] if sequence.prompt_left else [sequence]
            await asyncio.sleep(self.step_s + self.token_s * (self.budget - budget))
            self.generated += len(stepped) + self.others_per_step
            for sequence in stepped:
                sequence.answer_left -= 1
                sequence.tokens.put_nowait(None)
            self.sequences = [each for each in self.sequences if each.answer_left > 0]

    async def _answer(self, request):
        body = await request.json()
        self.prompts.append(text := body["messages"][-1]["content"])
        usage = {
            "prompt_tokens": TEMPLATE_TOKENS + len(text.split()),
            "completion_tokens": body["max_tokens"],
        }
        self.sequences.append(sequence := Sequence(*usage.values()))
        self.most_in_flight = max(self.most_in_flight, len(self.sequences))
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._step())
        if not body["stream"]:
            await sequence.tokens.get()
            letter = {"token": "A" if self.step_s < 0.03 else "B", "logprob": -0.1}
            choice = {"message": {"content": "A"}, "finish_reason": "length"}
            choice["logprobs"] = {"content": [letter | {"top_logprobs": [letter]}]}
            return web.json_response({"choices": [choice], "usage": usage})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(request)
            await response.write(delta(role="assistant", content=""))
            for _ in range(body["max_tokens"]):
                await sequence.tokens.get()
                await response.write(delta(content=" word"))
        finally:
            sequence.answer_left = 0
        await response.write_eof(delta("length") + event(choices=[], usage=usage) + b"data: [DONE]\n\n")
        return response


if __name__ == "__main__":
    application = BatchingServer(*map(float, sys.argv[2:])).application()
    web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
