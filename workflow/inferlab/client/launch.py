"""Starting a server for the length of a job, and making sure that it ends with the job."""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO

from inferlab.client.addresses import PORT
from inferlab.client.client import Client
from inferlab.client.settings import Server
from inferlab.errors import InputError

GRACE_S, LAST_LINES_S = 10, 2
# Its input closes when the job dies, even by SIGKILL, which no handler in the job could catch.
WATCHDOG = "import os, signal, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), signal.SIGKILL)"


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@contextmanager
def _log_file(log: Path, scrubbed: Callable[[str], str]) -> Iterator[IO[bytes]]:
    """vLLM prints its arguments, and with them a key that a shell took from the environment."""
    reading, writing = os.pipe()

    def copy(file: IO[bytes]) -> None:
        with open(reading, "rb") as lines, file:
            for line in lines:
                with suppress(OSError):  # on a full disk, a pipe that nobody reads would stop the server
                    file.write(scrubbed(line.decode(errors="replace")).encode())

    copier = threading.Thread(target=copy, args=[log.open("wb", buffering=0)], daemon=True)
    copier.start()
    try:
        with open(writing, "wb") as pipe:
            yield pipe
    finally:
        copier.join(LAST_LINES_S)  # they say why a server did not start


def _started(command: list[str], output: IO[bytes]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    except OSError as error:
        raise InputError(f"The launch command {command[0]} cannot be started: {error.strerror}.") from error


@contextmanager
def _process_group(
    command: list[str], log: Path, scrubbed: Callable[[str], str] = str
) -> Iterator[subprocess.Popen[bytes]]:
    with _log_file(log, scrubbed) as output, _started(command, output) as process:
        guard = [sys.executable, "-I", "-c", WATCHDOG, str(process.pid)]
        # Leaving this block closes the watchdog's input too, which ends whatever ignored SIGTERM.
        with subprocess.Popen(
            guard, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        ):
            try:
                yield process
            finally:
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGTERM)
                    process.wait(GRACE_S)


@asynccontextmanager
async def connect(server: Server, log: Path) -> AsyncIterator[Client]:
    """A client of the server, which is started first if it has a launch command."""
    port = str(free_port())
    async with Client(server.model_copy(update={"url": PORT.sub(port, server.url)})) as client:
        if client.proxy:
            logging.getLogger("inferlab").warning(
                "Requests go to %s, so the proxy's delay is measured too. NO_PROXY exempts a host.",
                client.shown_address(),
            )
        if not server.launch:
            yield client
            return
        if (await client.models())[0] is not None:
            raise InputError(
                f"Something already answers at {client.shown_address()}, and would be measured instead."
            )
        command = [PORT.sub(port, argument) for argument in server.launch]
        with _process_group(command, log, client.scrubbed) as process:
            client.pid = process.pid
            deadline = time.monotonic() + server.startup_s
            while (await client.models())[0] in (None, 503):  # llama.cpp answers 503 while it loads
                if process.poll() is not None:
                    raise InputError(
                        f"The server exited with status {process.returncode} as it started. See {log}."
                    )
                if time.monotonic() > deadline:
                    raise InputError(
                        f"The server was not ready within startup_s = {server.startup_s:g}. See {log}."
                    )
                await asyncio.sleep(0.2)
            yield client
