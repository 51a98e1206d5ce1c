"""What every kind of entry of `timings` has. Parsing the workflow imports it, so slow imports wait for a call."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from inferlab.architecture.memory import Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.settings import Settings, Text

if TYPE_CHECKING:
    from inferlab.records.job import Job
    from inferlab.timings.source import Timings


class Entry(Settings):
    key: ClassVar[str]
    """The setting by which a user asks for this kind."""
    origin: ClassVar[str]
    """It follows "timings from" in a message."""
    priced_from: ClassVar[str]
    """The one of its tables that tells a job which kind it was given."""
    needs_sizing: ClassVar[bool] = False
    """Whether the model's sizes are needed to price a step, and not only to size a KV cache."""

    model: Text | None = None

    @classmethod
    @abstractmethod
    def tables(cls, name: str) -> dict[str, str]:
        """Those that `open` reads beside the model's, each with its folder under the results."""

    @classmethod
    @abstractmethod
    def open(cls, job: "Job", name: str) -> "Timings":
        """From a job's inputs alone, so that no setting reruns a job that it cannot change."""

    @abstractmethod
    def check(self) -> None:
        """Refuses bad input before a run measures anything."""

    @abstractmethod
    def why_not(self, name: str, parallelism: Parallelism, precisions: Precisions) -> str | None:
        """Why such a deployment could not be priced, as far as that shows before any job has run."""

    def described_model(self) -> str | None:
        """The model whose config.json is looked up."""
        return self.model

    def taken_card(self) -> str | None:
        """A sentence, where its GPU was named in another way than the list has it."""
        return None

    def files(self) -> list[str]:
        """The user's own, which hold the timings."""
        return []
