"""The whole configuration. Jobs never import this, so editing one study's settings leaves the rest alone."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationError, model_validator

from inferlab.client.settings import EMBEDDED, Server
from inferlab.engine.settings import EngineSettings
from inferlab.errors import InputError
from inferlab.settings import Named, Runtime, Sweep, describe_mistakes
from inferlab.studies.concurrency.settings import ConcurrencySettings
from inferlab.studies.predictor.settings import LOCAL, PredictorSettings, TimingsSource
from inferlab.studies.profile.settings import ProfileSettings
from inferlab.studies.sampling.settings import SamplingSettings
from inferlab.studies.speculative.settings import SpeculativeSettings

Study = Literal["profile", "predictor", "speculative", "sampling", "concurrency"]
STUDIES: tuple[Study, ...] = get_args(Study)


class Config(Runtime):
    studies: Sweep[Study] = list(STUDIES)
    """What the report holds. Any study's tables can still be asked for by name."""
    timings: Named[TimingsSource] = {}
    servers: Named[Server] = {}
    profile: ProfileSettings = Field(default_factory=ProfileSettings)
    predictor: PredictorSettings = Field(default_factory=PredictorSettings)
    speculative: SpeculativeSettings = Field(default_factory=SpeculativeSettings)
    embedded: EngineSettings = Field(default_factory=EngineSettings)
    sampling: SamplingSettings = Field(default_factory=SamplingSettings)
    concurrency: ConcurrencySettings = Field(default_factory=ConcurrencySettings)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if LOCAL in self.timings:
            raise ValueError(f"timings.{LOCAL}: that name is taken by this machine's own profile")
        if EMBEDDED in self.servers:
            raise ValueError(f"servers.{EMBEDDED}: that name is taken by the built-in engine")
        for study, name in (("sampling", self.sampling.server), ("concurrency", self.concurrency.server)):
            if name not in (known := [EMBEDDED, *self.servers]):
                raise ValueError(f"{study}.server: there is no server {name}. There are: {', '.join(known)}")
        return self

    def sampling_model(self) -> str:
        """The model that generates or, with a server, whose tokenizer measures the loops."""
        server = self.servers.get(self.sampling.server)
        return (server.tokenizer if server else None) or self.embedded.model

    def runtime(self) -> dict[str, Any]:
        return self.model_dump(include=set(Runtime.model_fields))

    def reported_studies(self) -> list[Study]:
        return [study for study in STUDIES if study in self.studies]

    def timings_names(self) -> list[str]:
        """The local profile is left out only when it is switched off and there is something else."""
        return [LOCAL] * ("profile" in self.studies or not self.timings) + sorted(self.timings)


def load_config(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"The configuration is not valid:\n{describe_mistakes(error)}") from error
