"""The contract for backends: a few blocking methods that know nothing of queues or asyncio."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamer.core.errors import SpecError
from streamer.core.packet import Tensors
from streamer.core.pixels import Normalisation
from streamer.core.spec import Shape, TensorSpec


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model on this machine's disk, with its checksum already verified."""

    path: Path
    #: Companions such as weights, by the file name that the model knows them under.
    files: Mapping[str, Path] = field(default_factory=dict)
    #: The sizes chosen for dynamic inputs.
    shapes: Mapping[str, Shape] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in (self.path, *self.files.values()))

    def shape_of(self, name: str, declared: Shape) -> Shape:
        """An input's shape: the one chosen, or else its own with a batch of one."""
        if name not in self.shapes:
            return (1, *declared[1:]) if len(declared) > 1 and declared[0] == -1 else declared
        chosen = self.shapes[name]
        fixed = (size in (-1, mine) for size, mine in zip(declared, chosen, strict=True))
        if len(chosen) != len(declared) or not all(fixed):
            raise SpecError(
                f'shapes gives {list(chosen)} for "{name}", but the model takes {list(declared)}. '
                "Only a size of -1 can be chosen."
            )
        return chosen


@dataclass(frozen=True)
class ModelInfo:
    """What a model file says of itself. Shapes are whole, batch axis included."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    labels: tuple[str, ...] = ()
    normalisation: Normalisation | None = None
    #: How many of each operator, where the format tells.
    operators: Mapping[str, int] = field(default_factory=dict)
    #: Whether one call's result depends on the calls before it.
    keeps_state: bool = False
    id: int = 0


class Instance(ABC):
    """One loaded copy of a model. Only the thread that loaded it uses it."""

    @abstractmethod
    def run(self, inputs: Tensors) -> Tensors:
        """Takes every input in its exact shape and type. Gives arrays that later calls spare."""

    def close(self) -> None:  # noqa: B027
        """Frees what the instance holds."""


class Backend(ABC):
    """A runtime or accelerator. Each of a device's workers has its own, on its own thread."""

    @abstractmethod
    def describe(self, model: ModelFile) -> ModelInfo:
        """Reads a model, without the accelerator where the file can tell."""

    def open(self, models: Sequence[ModelFile]) -> None:  # noqa: B027
        """Takes hold of the hardware, knowing all the models that it will run."""

    @abstractmethod
    def load(self, model: ModelFile) -> Instance:
        """Called once for each model; for one that keeps state, once for each stream and epoch."""

    def close(self) -> None:  # noqa: B027
        """Lets go of the hardware. Its instances are already closed."""
