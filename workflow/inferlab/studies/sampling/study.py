"""The sampler sweep's jobs and tables."""

from dataclasses import replace
from typing import TYPE_CHECKING

from inferlab.client.settings import EMBEDDED
from inferlab.engine.settings import SamplerSettings
from inferlab.records.key import Measuring
from inferlab.tasks.devices import on_server
from inferlab.tasks.paths import model_table, tables_in
from inferlab.tasks.task import Check, Reporting, Study, Task, Wildcards, entry_of, users_file

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config


ANSWERED_COLUMNS = ("setting", "prompt_id", "sample", "token_ids")


def _prompts(config: "Config") -> Task:
    return users_file("prompts", config.sampling.prompts, "sampling.prompts")


def _first_answers(config: "Config") -> list[str]:
    return list(tables_in("sampling/answers", *sorted(config.samplers())).values())


def _ordered_samplers(config: "Config") -> list[tuple[str, SamplerSettings]]:
    first, *others = config.samplers()
    return [(name, config.sampling.settings[name]) for name in (first, *sorted(others))]


def _answering(config: "Config") -> Task:
    settings = config.sampling
    task = on_server(config, settings.server) | _prompts(config) | Task({"generating": settings.generating()})
    if settings.server == EMBEDDED:
        return task
    return task | Task(
        {"concurrency": settings.concurrency}, {"model": model_table(config.sampling_model(), "tokenizer")}
    )


def scan_log(config: "Config", wildcards: Wildcards) -> Task:
    return _prompts(config) | Task({"layout": config.sampling.layout})


def generate_answers(config: "Config", wildcards: Wildcards) -> Task:
    """A sampler setting's first round of answers."""
    sampler = entry_of(config.sampling.settings, name := wildcards["setting"], "sampling.settings")
    own = Task({"sampler": sampler}, checks=[Check(f"sampling.settings.{name}", _check_sampler, (name,))])
    return (
        own
        | _answering(config)
        | Task(checks=[Check("sampling", _check_prompts)], measuring=Measuring(method=1))
    )


def continue_sweep(config: "Config", wildcards: Wildcards) -> Task:
    """More answers from the settings that could still win."""
    task = _answering(config) | Task(
        {"samplers": _ordered_samplers(config)},
        {"answers": _first_answers(config)},
        measuring=Measuring(method=1, columns={"answers": ANSWERED_COLUMNS}),
    )
    return replace(task, checks=[])  # where the first round settled it, neither model nor server is needed


def check_cures(config: "Config", wildcards: Wildcards) -> Task:
    """Whether the settings that stop the loops harm the answers."""
    checks = config.sampling.checks
    own = checks.model_dump(exclude={"items"}) | {"max_pairs": config.sampling.check_pairs()}
    task = _answering(config) | Task(
        {"samplers": _ordered_samplers(config), "checks": own},
        tables_in("sampling", "swept"),
        measuring=Measuring(method=1, columns={"swept": ANSWERED_COLUMNS}),
    )
    if checks.items is None:
        return replace(task, checks=[])  # where nothing cures, neither model nor server is needed
    items = users_file("known_items", checks.items, "sampling.checks.items")
    return replace(task | items, checks=[Check("sampling.checks.items", _check_items)])


def score_answers(config: "Config", wildcards: Wildcards) -> Task:
    return Task()


def compare_samplers(config: "Config", wildcards: Wildcards) -> Task:
    server = config.servers.get(config.sampling.server)
    skipped = [name for name in config.sampling.settings if name not in config.samplers()]
    flavor = server.flavor if server else "inferlab"
    margin = {"margin_pct": config.sampling.checks.margin_pct}
    return Task({"samplers": _ordered_samplers(config), "flavor": flavor, "skipped": skipped} | margin)


def _check_items(config: "Config") -> None:
    from inferlab.formats.items import read_items

    read_items(str(config.sampling.checks.items), stated=config.sampling.checks.layout)


def _check_sampler(config: "Config", name: str) -> None:
    from inferlab.client.dialects import refuse_ignored, unsupported

    if server := config.servers.get(config.sampling.server):
        refuse_ignored(server.flavor, unsupported(server, config.sampling.settings[name]))


def _check_prompts(config: "Config") -> None:
    from inferlab.architecture.hub import model_folder
    from inferlab.studies.sampling.plan import plan_cells

    settings = config.sampling
    cells = plan_cells(settings.prompts, settings)
    folder = model_folder(config.sampling_model(), "tokenizer")
    if settings.server == EMBEDDED:
        from inferlab.engine.tokenizer import Tokenizer
        from inferlab.studies.sampling.measure import encoded

        tokenizer = Tokenizer(folder)
        for cell in cells:
            if cell.sample == 0:
                encoded(cell, tokenizer, config.embedded)


def _reported_tables(config: "Config") -> list[str]:
    own = "logged log_rates prompt_file swept generations rates populations outcome costs".split()
    own += "settled check_answers checked checks".split()
    return [*_first_answers(config), *tables_in("sampling", *own).values()]


def _reporting() -> Reporting:
    from inferlab.studies.sampling import section

    return section


SAMPLING = Study("sampling", _reported_tables, _reporting)
