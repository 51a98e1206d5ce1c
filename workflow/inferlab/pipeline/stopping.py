"""Ending everything that a run started."""

import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType

import psutil

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_S = 5
CANCELLING_S = 30  # for Snakemake to cancel its jobs on a cluster


def _is_alive(process: psutil.Process) -> bool:
    # Not `wait`, which would take a child's exit status from the code that is waiting for it.
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end_processes(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + GRACE_S
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in filter(_is_alive, processes):
        with suppress(psutil.Error):
            process.kill()


def handle_signals(handler: "signal._HANDLER") -> None:
    """But for one that is ignored, as under `nohup`."""
    for number in SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def _end_what_is_left(number: int) -> None:
    end_processes(psutil.Process().children(recursive=True))
    os._exit(128 + number)


def _interrupt(number: int, frame: FrameType | None) -> None:
    handle_signals(lambda *_: None)  # a second signal must not cut the clean-up short
    last_resort = threading.Timer(CANCELLING_S, _end_what_is_left, [number])
    last_resort.daemon = True
    last_resort.start()
    end_processes(psutil.Process().children(recursive=True))
    raise KeyboardInterrupt


def end_jobs_on_signals() -> None:
    """After SIGTERM Snakemake would wait for its jobs. After an interrupt it cancels those on a cluster, and ends."""
    if threading.current_thread() is threading.main_thread():
        handle_signals(_interrupt)


def end_with_parent() -> None:
    """Even where the parent is killed, which it could not pass on."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
