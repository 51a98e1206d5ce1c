"""The speculative study's jobs and tables."""

from typing import TYPE_CHECKING

from inferlab.errors import InputError
from inferlab.records.key import Measuring
from inferlab.tasks.devices import on_device, on_server
from inferlab.tasks.paths import model_table, tables_in
from inferlab.tasks.task import Check, Reporting, Study, Task, Wildcards, entry_of, users_file

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config


def _bench(config: "Config") -> Task:
    settings = config.speculative
    own = Task(
        {"decoding": settings.decoding()},
        {role: model_table(name, "weights") for role, name in settings.models().items()},
        checks=[Check("speculative", _check_models)],
    )
    return on_device(config) | users_file("prompts", settings.prompts, "speculative.prompts") | own


def measure_speculation(config: "Config", wildcards: Wildcards) -> Task:
    """Each speculative decoding setting compared with plain decoding, for one request at a time."""
    return _bench(config) | Task({"repeats": config.speculative.repeats}, measuring=Measuring(method=1))


def measure_agreement(config: "Config", wildcards: Wildcards) -> Task:
    """How often the drafts agree with the target's plain answers, and the memory's bandwidth."""
    # `alpha: study` alone needs no timed runs, and then the job generates the same answers itself.
    answers = tables_in("speculative", "runs") if "speculative" in config.studies else {}
    return _bench(config) | Task(tables=answers, measuring=Measuring(method=1))


def measure_under_load(config: "Config", wildcards: Wildcards) -> Task:
    """Each speculative decoding setting compared with plain decoding, at each concurrency above 1."""
    own = Task(
        {"loads": config.speculative.loads()},
        checks=[Check("speculative.concurrency", _check_levels)],
        measuring=Measuring(method=1),
    )
    return own | _bench(config)


def _server_names(config: "Config") -> tuple[str, str]:
    settings = config.speculative
    if not settings.server or not settings.plain_server:
        raise InputError("speculative: this table needs `server` and `plain_server`.")
    return settings.server, settings.plain_server


def measure_on_servers(config: "Config", wildcards: Wildcards) -> Task:
    """A server that speculates compared with one that does not, at each concurrency."""
    settings, (name, plain_name) = config.speculative, _server_names(config)
    plain = on_server(config, plain_name)
    own = Task(
        {
            "plain_server": plain.spec["server"],
            "decoding": {
                key: value for key, value in settings.decoding().items() if key not in ("methods", "k")
            },
            "loads": settings.model_dump(include={"concurrency", "repeats"}),
        },
        checks=[Check("speculative.concurrency", _check_levels), *plain.checks],
        second_server=plain_name,
        measuring=Measuring(method=1),
    )
    return own | on_server(config, name) | users_file("prompts", settings.prompts, "speculative.prompts")


def summarize_on_servers(config: "Config", wildcards: Wildcards) -> Task:
    speculating, plain = _server_names(config)
    return Task({"temperature": config.speculative.temperature, "speculating": speculating, "plain": plain})


def read_acceptance(config: "Config", wildcards: Wildcards) -> Task:
    """A vLLM server's counters of drafted and accepted tokens."""
    entry_of(config.servers, wildcards["server"], "servers")
    return on_server(config, wildcards["server"]) | Task(measuring=Measuring(method=1))


def summarize_speculation(config: "Config", wildcards: Wildcards) -> Task:
    return Task({"temperature": config.speculative.temperature})


def count_acceptance(config: "Config", wildcards: Wildcards) -> Task:
    return Task({"decoding": config.speculative.decoding()})


def predict_under_load(config: "Config", wildcards: Wildcards) -> Task:
    return Task()


def _check_models(config: "Config") -> None:
    from inferlab.architecture.hub import model_folder
    from inferlab.studies.speculative.bench import encode_prompts

    settings = config.speculative
    models = {role: (name, model_folder(name, "tokenizer")) for role, name in settings.models().items()}
    encode_prompts(models, settings.prompts, settings)
    for name in settings.models().values():
        model_folder(name, "weights")


def _check_levels(config: "Config") -> None:
    from inferlab.formats.prompts import read_prompts

    settings = config.speculative
    prompts = read_prompts(settings.prompts, settings.max_prompts, settings.layout)
    settings.loads().levels(len(prompts), settings.prompts)


def _reported_tables(config: "Config") -> list[str]:
    if config.speculative.server:
        names = (f"server_{name}" for name in ("requests", "loads", "speedups", "doubts"))
        return list(tables_in("speculative", *names).values())
    alone = "runs rounds agreement cost_samples summary acceptance divergences forecast floor"
    under_load = "load_requests load_steps load_costs load_work by_request load_predictions under_load"
    return list(tables_in("speculative", *alone.split(), *under_load.split()).values())


def _reporting() -> Reporting:
    from inferlab.studies.speculative import section

    return section


SPECULATIVE = Study("speculative", _reported_tables, _reporting)
