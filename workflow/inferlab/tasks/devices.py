"""The part of a task that runs a model on this machine's device, or talks to a server."""

import shutil
from typing import TYPE_CHECKING

from inferlab.client.settings import EMBEDDED
from inferlab.errors import InputError
from inferlab.settings import LOCAL
from inferlab.tasks.paths import model_table
from inferlab.tasks.task import Check, Task, entry_of

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config


def profile_setting(name: str) -> str:
    return "profile" if name == LOCAL else f"profiles.{name}"


def on_device(config: "Config", profile: str = LOCAL) -> Task:
    """The local profile has the top-level device settings."""
    runtime = entry_of(config.all_profiles(), profile, "profiles").runtime()
    where = "device" if profile == LOCAL else profile_setting(profile)
    return Task(
        {"runtime": runtime}, checks=[Check(where, _check_device, (profile,), is_of_this_machine=True)]
    )


def on_server(config: "Config", name: str) -> Task:
    where = f"server {name}"
    if name == EMBEDDED:
        model = {"model": model_table(config.embedded.model, "weights")}
        return on_device(config) | Task(
            {"engine": config.embedded}, model, checks=[Check(where, _check_embedded)]
        )
    server = entry_of(config.servers, name, "servers")
    check = Check(where, _check_server, (name,), is_of_this_machine=True)
    return Task({"server": server.stamped()}, checks=[check], server=name)


def profiled_model_check(profile: str) -> Check:
    return Check(profile_setting(profile), _check_profiled_model, (profile,))


def _check_device(config: "Config", profile: str) -> None:
    runtime = config.all_profiles()[profile]
    if runtime.device.startswith("cuda") or (runtime.device, runtime.dtype) == ("auto", "bfloat16"):
        from inferlab.hardware.device import find_device, find_dtype

        find_dtype(runtime.dtype, find_device(runtime.device))


def _check_profiled_model(config: "Config", name: str) -> None:
    from inferlab.architecture.config import read_config
    from inferlab.architecture.described import shape_at
    from inferlab.architecture.hub import model_folder
    from inferlab.engine.families import require_supported

    profile = config.all_profiles()[name]
    folder = model_folder(profile.model, "config")
    for tp in profile.tensor_parallel:
        shape_at(folder).on_rank(tp)
    require_supported(read_config(folder), profile.model)


def _check_embedded(config: "Config") -> None:
    from inferlab.architecture.config import read_config
    from inferlab.architecture.hub import model_folder
    from inferlab.engine.families import require_supported

    require_supported(read_config(model_folder(config.embedded.model, "config")), config.embedded.model)
    model_folder(config.embedded.model, "weights")


def _check_server(config: "Config", name: str) -> None:
    from inferlab.client.client import Client
    from inferlab.client.presence import require_an_answer

    client = Client(server := config.servers[name])
    if not server.launch:
        require_an_answer(client)
    elif not shutil.which(server.launch[0]):
        raise InputError(f"The launch command {server.launch[0]} is not a program here.")
