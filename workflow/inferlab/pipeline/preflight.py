"""Refusing bad input before a run measures or deletes anything.

Only what the pending rules need is checked, so tables from a GPU can be analysed on a laptop.
The imports are slow, and wait until there is work to do.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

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
    from inferlab.learned.timings import ONE_SERVER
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
        if any(each.tensor_parallel > 1 or each.expert_parallel > 1 for each in deployments):
            raise InputError(ONE_SERVER)
        return
    if config.is_catalog(entry.timings):
        timings = _catalog_timings(config.timings[entry.timings].model_dump_json())
        timings = timings.with_sizing(entry.stored(timings.sizing))
        for deployment in deployments:
            if reason := timings.why_not(deployment.parallelism()):
                raise InputError(reason)
        return
    wanted, degrees = entry.tensor_parallel, _check_timings(config, entry.timings)
    if lacking := set(wanted if isinstance(wanted, list) else [wanted]) - degrees:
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


def check_pending(config: Config, pending: Pending, measures_here: bool) -> None:
    """`pending` has each job's rule and wildcards."""

    @cache
    def check(where: str, function: Any, *arguments: object) -> None:
        try:
            function(config, *arguments)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error

    for name, wildcards in pending:
        rule = name.removesuffix("_named")
        profile = _profile_of_job(config, rule, wildcards)
        where = "profile" if profile == LOCAL else f"profiles.{profile}"
        if rule in ("measure_readout", "measure_generation"):
            check("concurrency", _check_concurrency)
            server = wildcards.get("server", config.concurrency.server_names()[0])
            check(f"server {server}", _check_server, server, measures_here)
        elif rule in ("probe_server", "confirm_peak"):
            timings = wildcards.get("timings") or config.replayed.capacity[wildcards["search"]].timings
            server = str(config.timings[timings].server)
            check(f"server {server}", _check_server, server, measures_here)
        elif rule == "read_acceptance":
            check(f"server {wildcards['server']}", _check_server, wildcards["server"], measures_here)
        elif rule == "generate_answers":
            check(f"sampling.settings.{wildcards['setting']}", _check_sampler, wildcards["setting"])
            check(f"server {config.sampling.server}", _check_server, config.sampling.server, measures_here)
            check("sampling", _check_sampling)
        elif rule.startswith("measure_") and measures_here:
            check("device" if profile == LOCAL else where, _check_device, profile)
        if rule in ("measure_attention", "measure_dense", "measure_steps", "measure_trace"):
            check(where, _check_profile, profile, rule == "measure_dense")
        elif rule == "read_catalog":
            check(f"timings.{wildcards['timings']}", _check_catalog, wildcards["timings"])
        elif rule == "import_log":
            check(f"timings.{wildcards['timings']}", _check_log, wildcards["timings"])
        elif rule == "check":
            check("check.reference", _check_reference)
        elif rule == "search_plan":
            check(f"plan.{wildcards['plan']}", _check_plan, wildcards["plan"])
        elif rule == "import_timings":
            check(f"timings.{wildcards['timings']}", _check_timings, wildcards["timings"])
        elif rule in ("replay_trace", "prepare_trace", "search_capacity"):
            where = (
                f"replay.cells.{wildcards['cell']}"
                if "cell" in wildcards
                else f"replay.capacity.{wildcards['search']}"
            )
            check(where, _check_replay, where)
        elif rule in ("tokenize_case", "inspect_case"):
            check(f"dissect.cases.{wildcards['case']}", _check_case, wildcards["case"])
        elif rule in ("measure_speculation", "measure_agreement", "measure_under_load"):
            if rule == "measure_under_load":
                check("speculative.concurrency", _check_levels)
            check("speculative", _check_speculative)
