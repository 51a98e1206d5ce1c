"""The traffic and the deployment, as a user states them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inferlab.architecture.link import Link
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.formats.settings import FileLayout
from inferlab.settings import AnyCase, Count, FilePath, Name, Natural, Positive, Real, Settings, Text
from inferlab.speedup import MOST_DRAFTED
from inferlab.timings.settings import FrontEnd, ServerLimits

MAX_TOKENS = 2**22
Routing = Literal["round_robin", "least_loaded"]
Method = Literal["draft", "ngram", "eagle", "eagle3", "mtp"]
FROM_THE_STUDY = "study"
Ranks = Annotated[Count, Field(le=256)]
Tokens = Annotated[Count, Field(le=MAX_TOKENS)]
Replicas = Annotated[Count, Field(le=1024)]
INHERITED = frozenset(
    {"max_num_seqs", "max_num_batched_tokens", "kv_blocks", "max_model_len", "shared_prefix_tokens"}
)
Scale = Annotated[Positive, Field(le=1000)]
Moment = Annotated[Real, Field(ge=0)]


class Synthetic(Settings):
    """Seeded arrivals, used where there is no `trace`."""

    requests: Annotated[Count, Field(le=5_000_000)] = 200
    rate_per_s: Positive = 1.0
    burstiness: Annotated[Real, Field(ge=0, le=20)] = 1.0
    """The gaps' deviation over their mean: 0 is even, 1 is Poisson."""
    prompt_tokens: Tokens = 96
    output_tokens: Tokens = 24
    spread: Annotated[Real, Field(ge=0, le=1)] = 0.5
    """Lengths are uniform within this share of their mean."""
    seed: Natural = 0


class Workload(Settings):
    trace: FilePath | None = None
    """A trace or a request log. On timings from a `log`, that log by default."""
    layout: FileLayout | None = None
    load: Text | None = None
    """Which load of a file that holds several."""
    synthetic: Synthetic = Field(default_factory=Synthetic)
    window_s: tuple[Moment, Moment] | None = None
    """Keep the arrivals from the first of these seconds up to the second, counted from the trace's first."""
    rate_scale: Positive = 1.0
    """2 sends the same requests twice as fast."""
    prompt_scale: Scale = 1.0
    output_scale: Scale = 1.0
    """2 makes every prompt, or every answer, twice as long."""
    cap_tokens: Annotated[Tokens, Field(ge=2)] | None = None
    """A longer request has its prompt and answer shortened in proportion."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.trace and "synthetic" in self.model_fields_set:
            raise ValueError("give a trace or synthetic arrivals, not both")
        return self

    def workload(self) -> dict[str, Any]:
        # A trace is known by its contents, not its path.
        unused = {"trace", "synthetic"} if self.trace else {"trace"}
        return self.model_dump(mode="json", include=set(Workload.model_fields) - unused)


def _check_alpha(value: object) -> object:
    """A union's own message would list a mistake for each of its members."""
    if isinstance(value, str) and value.strip().lower() == FROM_THE_STUDY:
        return FROM_THE_STUDY
    try:
        chances = [float(str(each)) for each in (value if isinstance(value, list) else [value])]
    except ValueError:
        chances = []
    if value is not None and not (chances and all(0 <= each <= 1 for each in chances)):
        raise ValueError(
            "α is the chance that a drafted token is accepted, from 0 to 1: give one such as 0.7, "
            f"a list with one for each position, or `{FROM_THE_STUDY}` (got {value!r:.60})"
        )
    return value


class Speculation(Settings):
    """Speculative decoding. Give `alpha` or `server`."""

    k: Annotated[Count, Field(le=MOST_DRAFTED)]
    """Tokens drafted in each step."""
    alpha: Annotated[Real | list[Real] | Literal["study"] | None, BeforeValidator(_check_alpha)] = None
    """The chance that a drafted token is accepted if those before it were: one number, a list by position whose
    last goes on, or `study` for what the study `speculative` measures on its prompts."""
    server: Name | None = None
    """An entry of `servers`: a vLLM that speculates, whose counters give the chance at each position."""
    method: AnyCase[Method] | None = None
    """By default `draft` with a `draft` or with `alpha: study`, and otherwise `eagle`."""
    draft: Text | None = None
    """The draft model, of which only config.json is read. With `alpha: study`, by default the study's."""
    draft_cost: Annotated[Real, Field(ge=0, le=10)] | None = None
    """One pass of the drafter, as a share of the target's. By default a draft model is priced from the catalog or
    by its weights, and a head as one layer and the output head."""
    draft_memory_gib: Annotated[Real, Field(ge=0)] | None = None
    """Of its weights, on all of a replica's GPUs. By default the draft model's, or one layer's for a head."""
    drafting_pct: Annotated[Positive, Field(le=100)] | None = None
    """The share of steps in which a request has a draft, which for `ngram` is below 100. By default as
    measured, or all."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.alpha is None) == (self.server is None):
            raise ValueError("give either alpha, or a server whose counters tell it")
        if self.draft and self.chosen_method() != "draft":
            raise ValueError(f"draft names a draft model, which the method {self.method} does not use")
        if self.is_studied() and self.chosen_method() not in ("draft", "ngram"):
            raise ValueError(f"the study measures draft and ngram, so {self.method} needs a number for alpha")
        if self.method == "draft" and not (self.draft or self.is_studied() or self.draft_cost is not None):
            raise ValueError("the method draft needs a draft model, or its draft_cost")
        if self.chosen_method() == "ngram" and isinstance(self.alpha, float | list) and not self.drafting_pct:
            raise ValueError("ngram drafts only where the text repeats: give drafting_pct beside alpha")
        return self

    def is_studied(self) -> bool:
        return self.alpha == FROM_THE_STUDY

    def chosen_method(self) -> Method:
        return self.method or ("draft" if self.draft or self.is_studied() else "eagle")


class Serving(Memory):
    """What a cell and a capacity search both say about the server."""

    routing: AnyCase[Routing] = "round_robin"
    block_size: Count = 16
    kv_blocks: Count | None = None
    """Of each data-parallel rank. With neither this nor a known memory, the cache never fills."""
    max_model_len: Tokens = MAX_TOKENS
    """A longer request is rejected."""
    prefix_caching: bool = True
    """Only a trace with `hash_ids` has shared prefixes."""
    shared_prefix_tokens: Natural = 0
    """Of each prompt, found in the prefix cache, where the trace has neither `hash_ids` nor `cached_tokens`."""
    data_parallel: Ranks = 1
    """Ranks of a replica, each with its own sequence cap, token budget and KV cache, and each on
    `tensor_parallel` GPUs. They share a model's experts, and then step together."""
    expert_parallel: Ranks = 1
    """The groups of a replica's GPUs between which the experts are dealt. vLLM takes 1 or all the GPUs."""
    link: Link | None = None
    """By default that of the timings' GPU if it is a known one, and else PCIe."""
    front_end: FrontEnd | None = None
    async_scheduling: bool | None = None
    """Each step is scheduled while the one before runs, so a new request waits a step longer. By default the
    catalog's timings have vLLM's front end and this, and measured ones have neither."""
    speculation: Speculation | None = None
    run_if_gate_fails: bool = False
    """Replay on timings that fail the predictor gate, and mark the numbers. Impossible timings never run."""

    @model_validator(mode="after")
    def _check_cache(self) -> Self:
        if self.kv_blocks and self.device_memory_gib:
            raise ValueError("give kv_blocks or device_memory_gib, not both")
        return self

    def unstated(self) -> set[str]:
        """What timings that were learned from a server fill in with its own limits."""
        return set(INHERITED - self.model_fields_set)


class Deployment(Serving):
    tensor_parallel: Count = 1
    replicas: Replicas = 1
    max_num_seqs: Count = 128
    """The most requests that run at once."""
    max_num_batched_tokens: Count = 2048
    """The token budget of a step."""

    def inheriting(self, limits: ServerLimits) -> Self:
        own = limits._asdict()
        if limits.kv_tokens and not self.device_memory_gib:
            own["kv_blocks"] = limits.kv_tokens // self.block_size
        return self.model_copy(update={name: own[name] for name in self.unstated() if own.get(name)})

    def parallelism(self) -> Parallelism:
        return Parallelism(self.tensor_parallel, self.data_parallel, self.expert_parallel)

    def gpus(self) -> int:
        return self.replicas * self.parallelism().gpus()
