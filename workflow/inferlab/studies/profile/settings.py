from typing import Annotated, ClassVar

from pydantic import Field

from inferlab.settings import Count, Natural, Positive, Settings, Sweep, Text


class Timing(Settings):
    """How each point is timed."""

    passes: Count = 3
    """Visits to each point. Every pass takes the points in a new random order."""
    samples: Count = 5
    """Timed calls per visit, after a warm-up."""
    visit_s: Positive = 0.15
    """A visit takes no more samples after this long."""
    disturbed_ratio: ClassVar[float] = 1.15
    """A visit is disturbed when the probe beside it takes this many times its usual time."""
    retimes: Natural = 2
    """How often a disturbed visit is tried again."""
    memory_gib: Positive | None = None
    """Count a point as out of memory beyond this, for a container with less than the machine has."""

    def visits(self) -> dict[str, object]:
        """With the constant, since a measurement under another would not be comparable."""
        return self.model_dump() | {"disturbed_ratio": self.disturbed_ratio}


class Grid(Settings):
    """The steps to time. Each kind is a product of the lists that it uses."""

    chunks: Sweep[Count] = [4, 16, 32, 64, 128, 256, 384, 512]
    """New tokens of a prefill."""
    contexts: Sweep[Natural] = [0, 32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048]
    """Tokens already cached, for prefills and decodes."""
    decode_batches: Sweep[Count] = [1, 2, 4, 8, 16]
    prefill_batches: list[Annotated[int, Field(ge=2)]] = [2]
    """Equal prefills in one step, with nothing cached."""
    mixed_points: Natural = 48
    """Mixed steps, drawn from the lists above with a fixed seed. Half have unequal decodes."""


class StepGrid(Grid):
    """The same lists, for steps of the whole model."""

    chunks: Sweep[Count] = [16, 96]
    contexts: Sweep[Natural] = [0, 128, 512]
    decode_batches: Sweep[Count] = [1, 4, 16]
    prefill_batches: list[Annotated[int, Field(ge=2)]] = []
    mixed_points: Natural = 4


class DenseGrid(Settings):
    """Sizes at which the rest of the model is timed."""

    tokens: Sweep[Count] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512]
    """Tokens in a step, for a layer without its attention."""
    sequences: Sweep[Count] = [1, 2, 4, 6, 8, 16, 32]
    """Rows of logits, for the output head."""


class ProfileSettings(Settings):
    """Timings of this machine, from the model's config.json alone."""

    model: Text = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tensor_parallel: Sweep[Count] = [1]
    """Each degree times one rank's share on one device."""
    attention: Grid = Field(default_factory=Grid)
    dense: DenseGrid = Field(default_factory=DenseGrid)
    steps: StepGrid = Field(default_factory=StepGrid)
    timing: Timing = Field(default_factory=Timing)
    budget_s: Positive | None = None
    """Choose attention points adaptively, for at most this long, instead of timing the whole grid."""
