"""The whole configuration, and the list of studies. A study's jobs never import this."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from inferlab.architecture.model_files import installed_catalog
from inferlab.client.dialects import unsupported
from inferlab.client.settings import EMBEDDED, Server
from inferlab.engine.settings import EngineSettings
from inferlab.errors import InputError
from inferlab.pipeline.profiles import Profile, merged
from inferlab.planning.settings import Plan, example_plan
from inferlab.scenario.speculation import Speculation
from inferlab.settings import DEFAULT_DEPENDS, LOCAL, AnyCase, Named, Runtime, Sweep, describe_mistakes
from inferlab.studies.calibration.study import CALIBRATION
from inferlab.studies.concurrency.settings import ConcurrencySettings, Limits
from inferlab.studies.concurrency.study import CONCURRENCY
from inferlab.studies.dissect.case_file import read_case
from inferlab.studies.dissect.settings import Case, DissectSettings
from inferlab.studies.dissect.study import DISSECT
from inferlab.studies.plan.study import PLAN
from inferlab.studies.predictor.settings import PredictorSettings
from inferlab.studies.predictor.study import PREDICTOR
from inferlab.studies.profile.settings import ProfileSettings
from inferlab.studies.profile.study import PROFILE
from inferlab.studies.replay.settings import LONGEST_WHAT_IF_NAME, Cell, ReplaySettings, Search, WhatIf
from inferlab.studies.replay.study import REPLAY
from inferlab.studies.sampling.settings import SamplingSettings
from inferlab.studies.sampling.study import SAMPLING
from inferlab.studies.speculative.settings import SpeculativeSettings
from inferlab.studies.speculative.study import SPECULATIVE
from inferlab.tasks.task import Study
from inferlab.timings.catalog.entry import CatalogSource
from inferlab.timings.kinds import StatedSource
from inferlab.timings.learned.entry import LearnedSource, LogSource, ServerSource
from inferlab.timings.operators.entry import FileSource
from inferlab.timings.settings import FleetSeen

# In the order of the report.
STUDIES = {
    study.name: study
    for study in (PLAN, PROFILE, PREDICTOR, CALIBRATION, REPLAY, SPECULATIVE, SAMPLING, CONCURRENCY, DISSECT)
}
if TYPE_CHECKING:
    StudyName = str
else:
    StudyName = Literal[*STUDIES]
Source = TypeVar("Source")
Question = TypeVar("Question", Cell, Search, WhatIf, Plan)


class Config(Runtime):
    """Which studies to run, and on what."""

    studies: Annotated[Sweep[AnyCase[StudyName]], DEFAULT_DEPENDS] = [
        name for name, study in STUDIES.items() if study.is_default
    ]
    """The studies in the report. By default all but `plan` and `calibration`, plus `plan` if it has an entry.
    `calibration`, which fits a latency model to a `server`, a `log` or `prometheus`, comes with `predictor` or
    `replay`. The tables of any study can still be requested by name."""
    quote_user_text: bool = False
    """Let the report quote your prompts, chats and test items, their ids, and the answers. Otherwise it refers to
    them by row number, so that it can be forwarded."""
    profiles: Named[Profile] = {}
    """More models or devices to profile, next to `profile`. Each name is a latency model, like an entry of
    `timings`."""
    timings: Named[StatedSource] = {}
    """Latency models, which predict the time of an engine step. Each entry has one source: a `gpu` of the catalog, a
    `log`, `prometheus`, a `server` or a `path`. This machine's own profile is called `local`."""
    plan: Named[Plan] = {}
    """Fleets to size: which GPUs, how many and with which flags. With no entry, the study `plan` sizes an example."""
    servers: Named[Server] = {}
    """OpenAI-compatible servers to measure. The name `embedded` is taken by the built-in engine."""
    profile: ProfileSettings = Field(default_factory=ProfileSettings)
    predictor: PredictorSettings = Field(default_factory=PredictorSettings)
    replay: ReplaySettings = Field(default_factory=ReplaySettings)
    speculative: SpeculativeSettings = Field(default_factory=SpeculativeSettings)
    embedded: EngineSettings = Field(default_factory=EngineSettings)
    sampling: SamplingSettings = Field(default_factory=SamplingSettings)
    concurrency: ConcurrencySettings = Field(default_factory=ConcurrencySettings)
    dissect: DissectSettings = Field(default_factory=DissectSettings)
    check: Limits = Field(default_factory=Limits)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for where, names in (("timings", self.timings), ("profiles", self.profiles)):
            if LOCAL in names:
                raise ValueError(f"{where}.{LOCAL}: that name is taken by this machine's own profile")
        if both := self.profiles.keys() & self.timings.keys():
            raise ValueError(f"profiles.{min(both)}: that name is also an entry of `timings`")
        if EMBEDDED in self.servers:
            raise ValueError(f"servers.{EMBEDDED}: that name is taken by the built-in engine")
        asked = [("sampling.server", self.sampling.server)]
        asked += [
            ("concurrency.servers" if self.concurrency.servers else "concurrency.server", name)
            for name in self.concurrency.server_names()
        ]
        asked += [
            (f"timings.{name}.server", each.server) for name, each in self.sources(ServerSource).items()
        ]
        for where, name in asked:
            if name not in (known := [EMBEDDED, *self.servers]):
                raise ValueError(f"{where}: there is no server {name}. There are: {', '.join(known)}")
        if "calibration" in self.studies and not self.learned_names():
            raise ValueError(
                "studies: calibration needs an entry of `timings` with a server, a log or prometheus"
            )
        if unknown := set(self.check.loads) - set(loads := self.concurrency.load_names()):
            raise ValueError(f"check.loads: there is no load {min(unknown)}. There are: {', '.join(loads)}")
        if self.check.needs_generation() and not loads:
            raise ValueError("check has limits on generation, and concurrency.generation has no load")
        return self

    @model_validator(mode="after")
    def _check_replays(self) -> Self:
        for where, entry in self.replays().items():
            if entry.timings not in (known := [LOCAL, *self.profiles, *self.timings]):
                raise ValueError(
                    f"{where}.timings: there is no latency model {entry.timings}. There are: {', '.join(known)}"
                )
            if self.is_learned(entry.timings):
                if entry.device_memory_gib and not self.model_of_timings(entry.timings):
                    raise ValueError(
                        f"{where}: device_memory_gib needs a model in timings.{entry.timings}; or give kv_blocks"
                    )
            elif not self.model_of_timings(entry.timings):
                raise ValueError(f"{where}: timings.{entry.timings} needs a model to predict step times")
            if isinstance(entry, Cell) and entry.measure and entry.timings in self.timings:
                raise ValueError(
                    f"{where}: measure needs a profile, and the latency model {entry.timings} is not one"
                )
        return self

    @model_validator(mode="after")
    def _check_plans(self) -> Self:
        for name, plan in self.plans().items():
            if plan.timings and not self.is_learned(plan.timings):
                known = ", ".join(self.learned_names()) or "none"
                raise ValueError(
                    f"plan.{name}: `timings` must be an entry with a server, a log or prometheus. There are: {known}"
                )
            if not plan.states_requests():
                raise ValueError(
                    f"plan.{name}: give a trace, or else prompt_tokens, output_tokens and rate_per_s"
                )
        return self

    @model_validator(mode="after")
    def _check_speculations(self) -> Self:
        for key in ("server", "plain_server"):
            if (name := getattr(self.speculative, key)) and name not in self.servers:
                known = ", ".join(self.servers) or "none"
                raise ValueError(f"speculative.{key}: there is no server {name}. There are: {known}")
        for where, own in self.speculations().items():
            if own.server and own.server not in self.servers:
                known = ", ".join(self.servers) or "none"
                raise ValueError(f"{where}.speculation: there is no server {own.server}. There are: {known}")
            if own.is_studied() and self.speculative.server:
                raise ValueError(
                    f"{where}.speculation: `alpha: study` is measured on the built-in engine, and speculative.server "
                    "is set. State alpha, or give `server` to read a vLLM's counters"
                )
            if own.is_studied() and own.chosen_method() not in self.speculative.methods:
                raise ValueError(
                    f"{where}.speculation: `alpha: study` needs {own.chosen_method()} in speculative.methods"
                )
        return self

    def all_profiles(self) -> dict[str, Profile]:
        """The local one first, and each with what it inherits."""
        return self._profiles

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        shared = self.runtime() | self.profile.model_dump()
        profiles = {LOCAL: Profile(**shared)}
        for name, own in sorted(self.profiles.items()):
            profiles[name] = Profile(**merged(shared, own.model_dump(exclude_unset=True)))
        return profiles

    def models(self) -> Iterator[str]:
        """Every model that a rule may ask for. The cases' come last, since their files must be read."""
        yield from (profile.model for profile in self.all_profiles().values())
        yield from filter(None, (source.described_model() for source in self.timings.values()))
        yield from (plan.model for plan in self.plans().values() if plan.model)
        yield from (each.draft for each in self.speculations().values() if each.draft)
        yield from (*self.speculative.models().values(), self.embedded.model, self.sampling_model())
        yield from (self.case(name).model for name in self.dissect.files())

    def plans(self) -> dict[str, Plan]:
        # Not in config.yaml, whose entries a user's own config file would add to and not replace.
        stated = {name: self._filled_in(plan) for name, plan in self.plan.items()}
        return stated or ({"example": example_plan()} if installed_catalog() else {})

    def _with_its_draft(self, entry: Question) -> Question:
        own = entry.speculation
        if not own or own.draft or not own.is_studied() or own.chosen_method() != "draft":
            return entry
        return entry.model_copy(
            update={"speculation": own.model_copy(update={"draft": self.speculative.draft})}
        )

    def speculations(self) -> dict[str, Speculation]:
        """Of the cells, searches and plans, by the path of their entry."""
        entries: dict[str, Cell | Search | Plan] = dict(self.replays())
        entries |= {f"plan.{name}": self._with_its_draft(plan) for name, plan in self.plan.items()}
        return {where: entry.speculation for where, entry in entries.items() if entry.speculation}

    def sources(self, kind: type[Source]) -> dict[str, Source]:
        """The entries of `timings` that are of that kind."""
        return {name: source for name, source in self.timings.items() if isinstance(source, kind)}

    def is_catalog(self, timings: str) -> bool:
        return timings in self.sources(CatalogSource)

    def is_learned(self, timings: str) -> bool:
        return timings in self.sources(LearnedSource)

    def learned_names(self) -> list[str]:
        return sorted(self.sources(LearnedSource))

    def _with_its_log(self, entry: Question) -> Question:
        source = self.sources(LearnedSource).get(name := entry.timings or "")
        if not source or entry.states_requests() or not source.traffic(name):
            return entry
        # Only the file itself has a load that was not fitted, or can be read in another way.
        if not isinstance(source, LogSource) or not (entry.layout or entry.load):
            trace = source.daily_traffic(name) if entry.autoscale else source.traffic(name)
            return entry.model_copy(update={"trace": trace})
        layout = entry.layout or source.layout
        if entry.layout and source.layout:
            layout = source.layout.model_copy(update=entry.layout.model_dump(exclude_unset=True))
        return entry.model_copy(update={"trace": source.log, "layout": layout})

    def _filled_in(self, entry: Question) -> Question:
        return self._with_its_draft(self._with_its_log(entry))

    def what_ifs(self) -> dict[str, WhatIf]:
        """With the traffic of their timings, and the replicas that those state."""
        stated = self.replay.what_if
        if not self.replay.is_stated():
            stated = {name[:LONGEST_WHAT_IF_NAME]: WhatIf(timings=name) for name in self.learned_names()}
        filled = {}
        for name, entry in stated.items():
            source = self.sources(LogSource).get(entry.timings)
            filled[name] = self._filled_in(entry.like(FleetSeen(source.replicas if source else None)))
        return filled

    @cached_property
    def replayed(self) -> ReplaySettings:
        """Nothing but cells and searches, with all that is filled in by default."""
        replay = self.replay.model_copy(update={"what_if": self.what_ifs()}).or_default()
        return ReplaySettings(
            cells={name: self._filled_in(cell) for name, cell in replay.cells.items()},
            capacity={name: self._filled_in(search) for name, search in replay.capacity.items()},
        )

    def log_loads(self, entry: Cell | Search | WhatIf | Plan) -> list[str] | None:
        """The fitted loads, if its trace is the log of its timings."""
        source = self.sources(LogSource).get(entry.timings or "")
        return (
            source.loads
            if source and entry.trace in (source.log, source.traffic(str(entry.timings)))
            else None
        )

    def confirmed_searches(self) -> list[str]:
        probed = self.sources(ServerSource)
        return sorted(
            name
            for name, each in self.replayed.capacity.items()
            if each.timings in probed and each.confirm_s and not each.speculation
        )

    def samplers(self) -> list[str]:
        """A shipped setting that the server lacks is skipped. One of the user's own is refused instead."""
        settings, server = self.sampling.settings, self.servers.get(self.sampling.server)
        is_skipped = {
            name: server and self.sampling.is_shipped(name) and unsupported(server, settings[name])
            for name in settings
        }
        return [name for name in settings if not is_skipped[name]] or list(settings)

    def setting_of(self, kind: Literal["cells", "capacity"], name: str) -> str:
        """The path that the user wrote, also for a cell or a search that a what-if generates."""
        return self._generated.get((kind, name), f"replay.{kind}.{name}")

    @cached_property
    def _generated(self) -> dict[tuple[str, str], str]:
        settings: dict[tuple[str, str], str] = {}
        for name, entry in self.what_ifs().items():
            where = f"replay.what_if.{name}" if self.replay.is_stated() else f"timings.{entry.timings}"
            settings |= {("cells", cell): where for cell in entry.cells(name)} | {("capacity", name): where}
        return settings

    def replays(self) -> dict[str, Cell | Search]:
        """Every cell and search, by the path of its setting. A what-if's search stands for all of it."""
        cells: dict[str, Cell | Search] = {
            self.setting_of("cells", name): cell for name, cell in self.replayed.cells.items()
        }
        return cells | {
            self.setting_of("capacity", name): each for name, each in self.replayed.capacity.items()
        }

    def model_of_timings(self, name: str) -> str | None:
        if name in self.all_profiles():
            return self.all_profiles()[name].model
        if name not in self.timings:
            raise InputError(f"`timings` has no entry {name}. It has: {', '.join(self.timings) or 'none'}.")
        return self.timings[name].described_model()

    def case(self, name: str) -> Case:
        """With the timings that it gets by default."""
        case = read_case(path := self.dissect.files()[name])
        deployment = case.deployment
        known = [*self.timings_names(), *self.sources(CatalogSource)]
        if deployment.timings and deployment.timings not in known:
            raise InputError(f"{path}: deployment.timings must be one of {', '.join(known)}.")
        if deployment.timings and not self.model_of_timings(deployment.timings):
            raise InputError(f"{path}: timings.{deployment.timings} needs a model to predict step times.")
        is_stated = deployment.timings or deployment.prefill_tokens_per_s or deployment.decode_tokens_per_s
        if is_stated or "profile" not in self.studies or case.model != self.profile.model:
            return case
        return case.model_copy(update={"deployment": deployment.model_copy(update={"timings": LOCAL})})

    def sampling_model(self) -> str:
        """The model that generates or, with a server, whose tokenizer measures the loops."""
        server = self.servers.get(self.sampling.server)
        return (server.tokenizer if server else None) or self.embedded.model

    def runtime(self) -> dict[str, Any]:
        return self.model_dump(include=set(Runtime.model_fields))

    def reported_studies(self) -> list[Study]:
        studies = set(self.studies)
        if self.plan and "studies" not in self.model_fields_set:
            studies.add("plan")
        if self.learned_names() and not studies.isdisjoint({"predictor", "replay"}):
            studies.add("calibration")
        if not self.timings_names():
            studies.discard("predictor")
        return [study for name, study in STUDIES.items() if name in studies]

    def timings_names(self) -> list[str]:
        """Those that are fitted operator by operator: not the catalog's, nor those learned from requests.

        The local profile is left out only when it is switched off, nothing needs it and there is something else.
        """
        is_replayed = any(entry.timings == LOCAL for entry in self.replays().values()) and (
            "replay" in self.studies or self.replay.is_stated()
        )
        has_others = self.profiles or self.timings
        fitted = sorted([*self.profiles, *self.sources(FileSource)])
        return [LOCAL, *fitted] if "profile" in self.studies or is_replayed or not has_others else fitted


def load_config(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"The configuration is not valid:\n{describe_mistakes(error)}") from error
