"""The engine on a thread of its own, so that the event loop can take requests during a step."""

import asyncio
import logging
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from inferlab.engine.batching import Engine
from inferlab.engine.completion import Completion, Token

log = logging.getLogger(__name__)

Update = tuple[Token, str | None] | Exception
Inbox = asyncio.Queue[Update]


class Worker:
    """Only its thread touches the scheduler, and only the event loop touches the inboxes."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._loop = engine, asyncio.get_running_loop()
        self.inboxes: dict[Completion, Inbox] = {}
        self._orders: queue.SimpleQueue[tuple[Completion, bool] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @contextmanager
    def running(self, completion: Completion) -> Iterator[Inbox]:
        """Leaving early, as when the client has gone, frees the request's place."""
        self.inboxes[completion] = Inbox()
        self._orders.put((completion, True))
        try:
            yield self.inboxes[completion]
        finally:
            del self.inboxes[completion]
            self._orders.put((completion, False))

    def stop(self) -> None:
        self._orders.put(None)
        self._thread.join()

    def _work(self) -> None:
        engine, device = self.engine, self.engine.runner.device
        torch.set_num_threads(device.threads)  # OpenMP and CUDA keep these for each thread
        if device.is_cuda:
            torch.cuda.set_device(device.torch_device)
        while True:
            while not self._orders.empty() or not len(engine.scheduler):
                if (order := self._orders.get()) is None:
                    return
                completion, is_wanted = order
                if is_wanted:
                    engine.scheduler.add(completion)
                else:
                    engine.finish(completion, "abort")
            self._loop.call_soon_threadsafe(self._deliver, self._step())

    def _step(self) -> list[tuple[Completion, Update]]:
        try:
            return [
                (each, (token, each.finish_reason if token is each.output[-1] else None))
                for each in self.engine.step()
                for token in each.output[-each.gained :]
            ]
        except Exception as error:
            log.exception("A step failed.")
            failed = self.engine.running()
            for each in failed:
                self.engine.finish(each, "error")
            return [(each, error) for each in failed]

    def _deliver(self, updates: list[tuple[Completion, Update]]) -> None:
        for completion, update in updates:
            if completion in self.inboxes:
                self.inboxes[completion].put_nowait(update)
