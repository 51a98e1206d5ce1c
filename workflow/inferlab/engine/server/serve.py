"""Running the server until it is told to stop. Jobs start this file as a program, with JSON settings."""

import asyncio
import gc
import json
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

import inferlab.quick_start  # noqa: F401
from inferlab.engine.batching import Engine
from inferlab.engine.server.routes import Routes
from inferlab.engine.settings import MAX_QUEUE, EngineSettings
from inferlab.hardware.device import open_device
from inferlab.settings import Runtime


@asynccontextmanager
async def listening(engine: Engine, model: str, host: str, port: int, max_queue: int) -> AsyncIterator[str]:
    """Yields the URL."""
    app = Routes(engine, model, max_queue).application()
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=2048).start()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


def serve(
    folder: Path,
    settings: EngineSettings,
    runtime: Runtime,
    host: str,
    port: int,
    max_queue: int = MAX_QUEUE,
    k: int = 0,
    draft: Path | None = None,
) -> None:
    engine = Engine.load(folder, settings, open_device(runtime), k, draft)

    async def until_stopped() -> None:
        stopped = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        async with listening(engine, settings.model, host, port, max_queue) as url:
            gc.freeze()  # or a full collection would stall every stream
            print(f"Serving {settings.model} at {url}", flush=True)
            await stopped.wait()

    asyncio.run(until_stopped())


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    serve(
        Path(order["folder"]),
        EngineSettings(**order["engine"]),
        Runtime(**order["runtime"]),
        "127.0.0.1",
        int(sys.argv[2]),
    )
