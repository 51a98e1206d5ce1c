"""The order of config/README.md: what most users need comes first. Every block of settings needs a place here."""

from typing import NamedTuple

from pydantic import BaseModel

from inferlab.architecture.gpus import GpuFigures
from inferlab.architecture.link import Link
from inferlab.architecture.memory import Memory
from inferlab.client.settings import Server
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.formats.settings import FileLayout
from inferlab.manifests.settings import Kubernetes
from inferlab.pipeline.config import Config
from inferlab.pipeline.profiles import Profile
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.autoscale import Autoscale, Pace
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.pools import KvOffload, Prefill
from inferlab.scenario.routing import LlmDWeights
from inferlab.scenario.speculation import Speculation
from inferlab.scenario.traffic import Daily, SessionShape, Synthetic, Traffic
from inferlab.settings import Runtime
from inferlab.studies.concurrency.settings import ConcurrencySettings, Generation, LatencyLimits, Limits
from inferlab.studies.dissect import settings as case
from inferlab.studies.predictor.settings import PredictorSettings
from inferlab.studies.profile.settings import DenseGrid, Grid, ProfileSettings, StepGrid, Timing
from inferlab.studies.replay.settings import Cell, ReplaySettings, Search, WhatIf
from inferlab.studies.sampling.settings import CheckSettings, SamplingSettings
from inferlab.studies.speculative.settings import SpeculativeSettings
from inferlab.timings.catalog.entry import CatalogSource
from inferlab.timings.learned.entry import LearnedSource, LogSource, ServerSource
from inferlab.timings.learned.prometheus import PrometheusSource
from inferlab.timings.operators.entry import FileSource
from inferlab.timings.settings import FrontEnd


class Section(NamedTuple):
    title: str
    model: type[BaseModel]
    first: str = ""
    """The keys that lead its table."""


PARTS = {
    "The config": [Section("Top level", Config, "studies plan timings replay servers sampling concurrency")],
    "Sizing a fleet": [
        Section("`plan.NAME`", Plan),
        Section("`plan.NAME.gpus.NAME`", Offer),
        Section("`objectives`", Objectives),
        Section("Traffic keys", Traffic, "trace prompt_tokens output_tokens rate_per_s traffic_scale"),
        Section(
            "Deployment keys",
            Deployment,
            "engine engine_version replicas routing tensor_parallel max_num_seqs max_num_batched_tokens "
            "max_model_len prefix_caching prefill autoscale speculation",
        ),
        Section("Memory keys", Memory),
        Section("`autoscale`", Autoscale),
        Section("`plan.NAME.kubernetes`", Kubernetes),
    ],
    "Latency models": [
        Section("`timings.NAME` with `gpu`", CatalogSource, "gpu model"),
        Section("`timings.NAME` with `log`", LogSource, "log replicas routing"),
        Section("`timings.NAME` with `prometheus`", PrometheusSource, "prometheus model selector range"),
        Section("`timings.NAME` with `server`", ServerSource, "server"),
        Section("Fitted server keys", LearnedSource, "model gpu tensor_parallel"),
        Section("`timings.NAME` with `path`", FileSource, "path model gpu"),
    ],
    "Headroom and simulation": [
        Section("`replay`", ReplaySettings, "what_if"),
        Section("`replay.what_if.NAME`", WhatIf),
        Section("`replay.cells.NAME`", Cell),
        Section("`replay.capacity.NAME`", Search, "timings"),
    ],
    "Testing a server": [
        Section("`servers.NAME`", Server),
        Section("`sampling`", SamplingSettings, "server prompts settings checks"),
        Section("Sampler keys", SamplerSettings),
        Section("`sampling.checks`", CheckSettings),
        Section("`concurrency`", ConcurrencySettings, "server servers levels objectives generation"),
        Section("`concurrency.generation`", Generation),
        Section("`check`", Limits),
        Section("Latency limits", LatencyLimits),
        Section("`speculative`", SpeculativeSettings, "target draft server plain_server prompts"),
    ],
    "More on traffic and deployments": [
        Section("`layout`", FileLayout),
        Section("`sessions`", SessionShape),
        Section("`daily`", Daily),
        Section("`synthetic`", Synthetic),
        Section("`prefill`", Prefill),
        Section("`speculation`", Speculation),
        Section("`kv_offload`", KvOffload),
        Section("`link`", Link),
        Section("`front_end`", FrontEnd),
        Section("`llm_d_weights`", LlmDWeights),
        Section("Scaling limits", Pace),
        Section("GPU keys", GpuFigures),
    ],
    "Profiling on this machine": [
        Section("Device keys", Runtime),
        Section("`profile`", ProfileSettings),
        Section("`profiles.NAME`", Profile),
        Section("`profile.attention`", Grid),
        Section("`profile.dense`", DenseGrid),
        Section("`profile.steps`", StepGrid),
        Section("`profile.timing`", Timing),
        Section("`predictor`", PredictorSettings),
        Section("`embedded`", EngineSettings),
    ],
    "Single requests": [
        Section("`dissect`", case.DissectSettings),
        Section("A case file", case.Case, "model system documents user messages"),
        Section("A case's `documents`", case.Document),
        Section("A case's `messages`", case.Message),
        Section("A case's `contract`", case.Contract),
        Section("A case's `deployment`", case.Hosting),
        Section("A case's `speculation`", case.Speculation),
        Section("A case's `policy`", case.Policy),
    ],
}
SHARED = (Traffic, Deployment, Memory, LearnedSource, GpuFigures, Runtime, ProfileSettings)
"""A block that inherits from one of these links to it, and does not repeat its keys."""
