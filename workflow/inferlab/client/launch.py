"""Starting a server for the length of a job, and making sure that it ends with the job."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO

from inferlab.client.client import Client
from inferlab.client.settings import Server
from inferlab.errors import InputError

GRACE_S = 10
# Its input closes when the job dies, even by SIGKILL, which no handler in the job could catch.
WATCHDOG = "import os, signal, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), signal.SIGKILL)"


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@contextmanager
def _log_file(log: Path, secrets: Sequence[str]) -> Iterator[IO[bytes]]:
    """vLLM prints its arguments, and with them a key that a shell took from the environment."""
    if not secrets:
        with open(log, "wb") as file:
            yield file
        return
    reading, writing = os.pipe()

    def copy() -> None:
        with open(reading, "rb") as lines, open(log, "wb", buffering=0) as file:
            for line in lines:
                for secret in secrets:
                    line = line.replace(secret.encode(), b"[key]")
                file.write(line)

    threading.Thread(target=copy, daemon=True).start()
    with open(writing, "wb") as pipe:
        yield pipe


@contextmanager
def _process_group(
    command: list[str], log: Path, secrets: Sequence[str] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    with _log_file(log, secrets) as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            raise InputError(
                f"The launch command {command[0]} cannot be started: {error.strerror}."
            ) from error
    guard = [sys.executable, "-I", "-c", WATCHDOG, str(process.pid)]
    # Leaving this block closes the watchdog's input too, which ends whatever ignored SIGTERM.
    with (
        process,
        subprocess.Popen(guard, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True),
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
    async with Client(server.model_copy(update={"url": server.url.replace("{port}", port)})) as client:
        if not server.launch:
            yield client
            return
        if (await client.models())[0] is not None:
            raise InputError(
                f"Something already answers at {client.server.url}, and would be measured instead."
            )
        command = [argument.replace("{port}", port) for argument in server.launch]
        with _process_group(command, log, client.secrets) as process:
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
