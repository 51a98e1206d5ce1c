"""Refusing bad input before a run measures or deletes anything.

Only what the pending rules need is checked, so tables from a GPU can be analysed on a laptop.
The imports are slow, and wait until there is work to do.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from inferlab.architecture.hub import model_folder
from inferlab.errors import InputError
from inferlab.pipeline.config import Config

Pending = Iterable[tuple[str, Mapping[str, str]]]


def _check_device(config: Config) -> None:
    if config.device.startswith("cuda"):
        from inferlab.hardware.device import find_device

        find_device(config.device)


def _check_profile(config: Config, builds_layers: bool) -> None:
    from inferlab.architecture.config import read_config, shape_of
    from inferlab.engine.families import require_supported

    model = read_config(model_folder(config.profile.model, "config"))
    for tp in config.profile.tensor_parallel:
        shape_of(model).on_rank(tp)
    require_supported(model, config.profile.model)
    if builds_layers and max(config.profile.tensor_parallel) > 1:
        from inferlab.studies.profile.measure_dense import rank_config

        rank_config(model, max(config.profile.tensor_parallel), 1)


def _check_timings(config: Config, name: str) -> None:
    from inferlab.architecture.config import read_config, shape_of
    from inferlab.formats.timing_files import timing_files
    from inferlab.formats.timings import read_timings

    source = config.timings[name]
    shape = shape_of(read_config(model_folder(source.model, "config"))) if source.model else None
    read_timings(timing_files(source.path), shape, source.selection())


def _check_speculative(config: Config) -> None:
    from inferlab.studies.speculative.bench import encode_prompts

    settings = config.speculative
    models = {role: (name, model_folder(name, "tokenizer")) for role, name in settings.models().items()}
    encode_prompts(models, settings.prompts, settings)
    for name in settings.models().values():
        model_folder(name, "weights")


def _check_sampling(config: Config) -> None:
    from inferlab.engine.tokenizer import Tokenizer
    from inferlab.formats.prompts import read_prompts
    from inferlab.studies.sampling.measure import encode_prompts

    settings = config.sampling
    prompts = read_prompts(settings.prompts, settings.max_prompts)
    tokenizer = Tokenizer(_embedded_model(config))
    encode_prompts(prompts, settings.prompts, tokenizer, config.embedded, settings.max_new_tokens)


def _embedded_model(config: Config) -> Path:
    from inferlab.architecture.config import read_config
    from inferlab.engine.families import require_supported

    require_supported(read_config(model_folder(config.embedded.model, "config")), config.embedded.model)
    return model_folder(config.embedded.model, "weights")


def check_pending(config: Config, pending: Pending, measures_here: bool) -> None:
    """`pending` has each job's rule and wildcards."""

    @cache
    def check(where: str, function: Any, *arguments: object) -> None:
        try:
            function(config, *arguments)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error

    for rule, wildcards in pending:
        if rule.startswith(("measure_", "generate_")) and measures_here:
            check("device", _check_device)
        if rule in ("measure_attention", "measure_dense", "measure_steps"):
            check("profile", _check_profile, rule == "measure_dense")
        elif rule == "import_timings":
            check(f"timings.{wildcards['timings']}", _check_timings, wildcards["timings"])
        elif rule in ("measure_speculation", "measure_agreement"):
            check("speculative", _check_speculative)
        elif rule == "generate_answers":
            check("sampling", _check_sampling)
