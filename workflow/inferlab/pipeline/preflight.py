"""Refusing bad input before a run measures or deletes anything.

Only what the pending rules need is checked, so tables from a GPU can be analysed on a laptop.
The imports are slow, and wait until there is work to do.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from inferlab.architecture.hub import model_folder
from inferlab.architecture.parallelism import Parallelism
from inferlab.client.settings import EMBEDDED
from inferlab.errors import InputError
from inferlab.pipeline.config import Config
from inferlab.settings import LOCAL
from inferlab.simulator.settings import Speculation
from inferlab.studies.predictor.settings import TimingsSource
from inferlab.studies.replay.settings import Cell, Search

Pending = Iterable[tuple[str, Mapping[str, str]]]
PROFILING_RULES = ("measure_attention", "measure_dense", "measure_steps", "measure_trace")


class Check(NamedTuple):
    where: str
    """The setting that leads its message."""
    function: Callable[..., object]
    arguments: tuple[object, ...] = ()
    """Those after the config."""


def _check_device(config: Config, profile: str = LOCAL) -> None:
    runtime = config.all_profiles()[profile]
    if runtime.device.startswith("cuda") or (runtime.device, runtime.dtype) == ("auto", "bfloat16"):
        from inferlab.hardware.device import find_device, find_dtype

        find_dtype(runtime.dtype, find_device(runtime.device))


def _check_profile(config: Config, name: str, builds_layers: bool) -> None:
    from inferlab.architecture.config import read_config, shape_of
    from inferlab.engine.families import require_supported

    profile = config.all_profiles()[name]
    model = read_config(model_folder(profile.model, "config"))
    for tp in profile.tensor_parallel:
        shape_of(model).on_rank(tp)
    require_supported(model, profile.model)
    if builds_layers and max(profile.tensor_parallel) > 1:
        from inferlab.studies.profile.measure_dense import rank_config

        rank_config(model, max(profile.tensor_parallel), 1)


@cache
def _imported_degrees(entry: str) -> set[int]:
    from inferlab.architecture.config import read_config, shape_of
    from inferlab.formats.timing_files import timing_files
    from inferlab.formats.timing_origin import read_origin, require_model
    from inferlab.formats.timings import read_timings

    source = TimingsSource.model_validate_json(entry)
    files, shape = timing_files(str(source.path)), None
    if source.model:
        shape = shape_of(read_config(model_folder(source.model, "config")))
        require_model(read_origin(files), source.model, shape)
    return set(read_timings(files, shape, source.selection()).attention["tp"].tolist())


def _check_timings(config: Config, name: str) -> set[int]:
    """Their tensor-parallel degrees."""
    if name not in config.timings:
        return set(config.all_profiles()[name].tensor_parallel)
    return _imported_degrees(config.timings[name].model_dump_json())


@cache
def _catalog_timings(entry: str) -> Any:
    from inferlab.catalog.files import require_catalog
    from inferlab.catalog.timings import CatalogTimings
    from inferlab.planning.model import describe_model

    source = TimingsSource.model_validate_json(entry)
    shape, sizing = describe_model(str(source.model))
    if (gpu := source.catalog().device()).is_listed:
        require_catalog()
    return CatalogTimings(gpu.name, shape, source.applied_to(sizing), gpu)


def _check_catalog(config: Config, name: str) -> None:
    if reason := _catalog_timings(config.timings[name].model_dump_json()).why_not(Parallelism()):
        raise InputError(reason)


def _check_plan(config: Config, name: str) -> None:
    from inferlab.catalog.files import require_catalog
    from inferlab.planning.model import describe_model
    from inferlab.planning.traffic import traffic_of

    plan = config.plans()[name]
    if any(offer.gpu_named(gpu).is_listed for gpu, offer in plan.offers().items()):
        require_catalog()
    if plan.trace is None or Path(plan.trace).exists():  # or else this run makes it
        traffic_of(plan)
    _check_draft(plan.speculation, plan.model)
    describe_model(plan.model)


def _check_draft(speculation: Speculation | None, target: str | None) -> None:
    if speculation and speculation.draft:
        from inferlab.planning.model import describe_model
        from inferlab.simulator.drafter import require_same_vocabulary

        draft_shape, _ = describe_model(speculation.draft)
        if target:
            require_same_vocabulary(describe_model(target)[0], draft_shape, speculation.draft)


def _check_replay(config: Config, where: str) -> None:
    from inferlab.learned.timings import why_not_one_server
    from inferlab.simulator.traffic import require_rate
    from inferlab.simulator.workload import prepare_trace

    entry = config.replays()[where]
    if entry.trace is None or Path(entry.trace).exists():  # or else this run makes it
        trace = prepare_trace(entry.trace, entry, log_loads=config.log_loads(entry))
        if isinstance(entry, Search):
            require_rate(trace, entry.trace)
    _check_draft(entry.speculation, config.model_of_timings(entry.timings))
    deployments = [entry] if isinstance(entry, Cell) else entry.deployments()
    if config.is_learned(entry.timings):
        for deployment in deployments:
            if reason := why_not_one_server(deployment.parallelism()):
                raise InputError(reason)
        return
    if config.is_catalog(entry.timings):
        timings = _catalog_timings(config.timings[entry.timings].model_dump_json())
        timings = timings.with_sizing(entry.stored(timings.sizing))
        for deployment in deployments:
            if reason := timings.why_not(deployment.parallelism()):
                raise InputError(reason)
        return
    degrees = _check_timings(config, entry.timings)
    if lacking := {deployment.tensor_parallel for deployment in deployments} - degrees:
        raise InputError(
            f"The timings {entry.timings} have no TP {min(lacking)}. They have {sorted(degrees)}."
        )


def _check_speculative(config: Config) -> None:
    from inferlab.studies.speculative.bench import encode_prompts

    settings = config.speculative
    models = {role: (name, model_folder(name, "tokenizer")) for role, name in settings.models().items()}
    encode_prompts(models, settings.prompts, settings)
    for name in settings.models().values():
        model_folder(name, "weights")


def _check_levels(config: Config) -> None:
    from inferlab.formats.prompts import read_prompts

    settings = config.speculative
    prompts = read_prompts(settings.prompts, settings.max_prompts, settings.layout)
    settings.loads().levels(len(prompts), settings.prompts)


def _check_server(config: Config, name: str, measures_here: bool) -> None:
    import asyncio
    import shutil

    from inferlab.client.client import Client

    async def require_an_answer(client: Client) -> None:
        async with client:
            status, _ = await client.models(wait_s=min(client.server.stall_s, 20))
        if status is None:
            raise InputError(
                f"Nothing answers at {client.server.url}. Start the server, correct its url, or give a launch command."
            )
        if status == 401:
            raise InputError(f"{client.server.url} answers 401. Check api_key_env and the key in it.")

    if name == EMBEDDED:
        _embedded_model(config)
        if measures_here:
            _check_device(config)
    elif measures_here:  # a cluster's nodes may see programs and servers that this machine does not
        client = Client(server := config.servers[name])
        if not server.launch:
            asyncio.run(require_an_answer(client))
        elif not shutil.which(server.launch[0]):
            raise InputError(f"The launch command {server.launch[0]} is not a program here.")


def _check_sampler(config: Config, name: str) -> None:
    from inferlab.client.dialects import refuse_ignored, unsupported

    if server := config.servers.get(config.sampling.server):
        refuse_ignored(server.flavor, unsupported(server, config.sampling.settings[name]))


def _check_log(config: Config, name: str) -> None:
    from inferlab.formats.request_logs import read_log

    source = config.timings[name]
    read_log(str(source.log), source.loads, source.layout)


def _check_reference(config: Config) -> None:
    from inferlab.studies.concurrency.check import read_reference

    if config.check.reference:
        read_reference(config.check.reference)


def _check_sampling(config: Config) -> None:
    from inferlab.engine.tokenizer import Tokenizer
    from inferlab.studies.sampling.measure import encode_prompts
    from inferlab.studies.sampling.plan import plan_cells

    settings = config.sampling
    cells = plan_cells(settings.prompts, settings)
    folder = model_folder(config.sampling_model(), "tokenizer")
    if settings.server == EMBEDDED:
        encode_prompts(cells, Tokenizer(folder), config.embedded, settings.max_new_tokens)


def _check_concurrency(config: Config) -> None:
    from inferlab.formats.items import read_items
    from inferlab.formats.traces import read_trace

    settings, generation = config.concurrency, config.concurrency.generation
    read_items(settings.items, stated=settings.layout)
    if generation.trace:
        read_trace(generation.trace, stated=generation.layout)


def _check_case(config: Config, name: str) -> None:
    from inferlab.architecture.config import read_config
    from inferlab.architecture.layers import sizing_of

    case = config.case(name)
    sizing_of(read_config(model_folder(case.model, "config"))).require_split(
        Parallelism(case.deployment.tensor_parallel)
    )


def _embedded_model(config: Config) -> Path:
    from inferlab.architecture.config import read_config
    from inferlab.engine.families import require_supported

    require_supported(read_config(model_folder(config.embedded.model, "config")), config.embedded.model)
    return model_folder(config.embedded.model, "weights")


def _profile_of_job(config: Config, rule: str, wildcards: Mapping[str, str]) -> str:
    """Whose device it runs on. The local profile has the top-level one."""
    if rule == "measure_trace":
        return config.replayed.cells[wildcards["cell"]].timings
    return wildcards.get("profile", LOCAL)


def _device_checks(
    config: Config, rule: str, wildcards: Mapping[str, str], measures_here: bool
) -> Iterator[Check]:
    """A job that loads a server has that server's check instead."""
    if not rule.startswith("measure_") or rule in ("measure_readout", "measure_generation"):
        return
    profile = _profile_of_job(config, rule, wildcards)
    where = "profile" if profile == LOCAL else f"profiles.{profile}"
    if measures_here:
        yield Check("device" if profile == LOCAL else where, _check_device, (profile,))
    if rule in PROFILING_RULES:
        yield Check(where, _check_profile, (profile, rule == "measure_dense"))


def _input_checks(
    config: Config, rule: str, wildcards: Mapping[str, str], measures_here: bool
) -> Iterator[Check]:
    def of_server(name: str) -> Check:
        return Check(f"server {name}", _check_server, (name, measures_here))

    def of_entry(setting: str, wildcard: str, function: Callable[[Config, str], object]) -> Check:
        return Check(f"{setting}.{wildcards[wildcard]}", function, (wildcards[wildcard],))

    def of_replay(where: str) -> Check:
        return Check(where, _check_replay, (where,))

    match rule:
        case "measure_readout" | "measure_generation":
            yield Check("concurrency", _check_concurrency)
            yield of_server(wildcards.get("server", config.concurrency.server_names()[0]))
        case "probe_server" | "confirm_peak":
            timings = wildcards.get("timings") or config.replayed.capacity[wildcards["search"]].timings
            yield of_server(str(config.timings[timings].server))
        case "read_acceptance":
            yield of_server(wildcards["server"])
        case "generate_answers":
            yield of_entry("sampling.settings", "setting", _check_sampler)
            yield of_server(config.sampling.server)
            yield Check("sampling", _check_sampling)
        case "read_catalog":
            yield of_entry("timings", "timings", _check_catalog)
        case "import_log":
            yield of_entry("timings", "timings", _check_log)
        case "import_timings":
            yield of_entry("timings", "timings", _check_timings)
        case "search_plan":
            yield of_entry("plan", "plan", _check_plan)
        case "prepare_trace" | "replay_trace":
            yield of_replay(f"replay.cells.{wildcards['cell']}")
        case "search_capacity":
            yield of_replay(f"replay.capacity.{wildcards['search']}")
        case "tokenize_case" | "inspect_case":
            yield of_entry("dissect.cases", "case", _check_case)
        case "measure_speculation" | "measure_agreement":
            yield Check("speculative", _check_speculative)
        case "measure_under_load":
            yield Check("speculative.concurrency", _check_levels)
            yield Check("speculative", _check_speculative)
        case "check":
            yield Check("check.reference", _check_reference)


def check_pending(config: Config, pending: Pending, measures_here: bool) -> None:
    """`pending` has each job's rule and wildcards. A check that several jobs need is made once."""
    checks: list[Check] = []
    for name, wildcards in pending:
        rule = name.removesuffix("_named")
        checks += _device_checks(config, rule, wildcards, measures_here)
        checks += _input_checks(config, rule, wildcards, measures_here)
    for where, function, arguments in dict.fromkeys(checks):
        try:
            function(config, *arguments)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
