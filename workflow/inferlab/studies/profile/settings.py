from typing import Annotated, ClassVar

from pydantic import Field

from inferlab.settings import Count, Natural, Positive, Settings, Sweep, Text


class Timing(Settings):
    """How each point of a profile is timed."""

    passes: Count = 3
    """The number of passes over all points, each in a new random order."""
    samples: Count = 5
    """The timed calls of a point in each pass, after a warm-up."""
    visit_s: Positive = 0.15
    """A point gets no more samples in a pass after this long."""
    disturbed_ratio: ClassVar[float] = 1.15
    """A visit is disturbed when the probe beside it takes this many times its usual time."""
    retimes: Natural = 2
    """How many times a point is timed again when other load on the machine disturbed it."""
    memory_gib: Positive | None = None
    """Treat a point that needs more memory than this as out of memory, as in a container. By default the device's
    free memory is the limit."""

    def visits(self) -> dict[str, object]:
        """With the constant, since a measurement under another would not be comparable."""
        return self.model_dump() | {"disturbed_ratio": self.disturbed_ratio}


class Grid(Settings):
    """The steps whose attention is timed: every combination of the lists that apply to a kind of step."""

    chunks: Sweep[Count] = [4, 16, 32, 64, 128, 256, 384, 512]
    """The new tokens of a prefill."""
    contexts: Sweep[Natural] = [0, 32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048]
    """The tokens that are already cached, for prefills and decodes."""
    decode_batches: Sweep[Count] = [1, 2, 4, 8, 16]
    """The batch sizes of decode steps."""
    prefill_batches: list[Annotated[int, Field(ge=2)]] = [2]
    """The numbers of equal prefills in one step, with nothing cached."""
    mixed_points: Natural = 48
    """The number of mixed prefill and decode steps, sampled from the lists above with a fixed seed. In half of them,
    the decodes have unequal contexts."""


class StepGrid(Grid):
    """The steps of the whole model that are timed, to validate the latency model."""

    chunks: Sweep[Count] = [16, 96]
    """The new tokens of a prefill."""
    contexts: Sweep[Natural] = [0, 128, 512]
    """The tokens that are already cached."""
    decode_batches: Sweep[Count] = [1, 4, 16]
    """The batch sizes of decode steps."""
    prefill_batches: list[Annotated[int, Field(ge=2)]] = []
    """The numbers of equal prefills in one step."""
    mixed_points: Natural = 4
    """The number of mixed prefill and decode steps."""


class DenseGrid(Settings):
    """The sizes at which GEMMs and the other operators besides attention are timed."""

    tokens: Sweep[Count] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512]
    """The tokens in a step, for a layer's operators."""
    sequences: Sweep[Count] = [1, 2, 4, 6, 8, 16, 32]
    """The rows of logits, for the output head."""


class ProfileSettings(Settings):
    """Profiling a model's operators on this machine, which gives the latency model `local`."""

    model: Text = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The model to profile. Only its config.json is read, and the weights are random."""
    tensor_parallel: Sweep[Count] = [1]
    """The tensor-parallel sizes. For each, one rank's share is timed on one device."""
    attention: Grid = Field(default_factory=Grid)
    dense: DenseGrid = Field(default_factory=DenseGrid)
    steps: StepGrid = Field(default_factory=StepGrid)
    timing: Timing = Field(default_factory=Timing)
    budget_s: Positive | None = None
    """Choose attention points adaptively for at most this long. By default the whole grid is timed."""
