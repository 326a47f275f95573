"""What every reader of raw features offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from hvna.datasets.images import Size
from hvna.features.store import ImageFeatures


class Source(ABC):
    name: str  # recorded in the shards, and in models trained on them

    @abstractmethod
    def survey(self) -> dict[str, Size | None]:
        """Each image, with its size if that is quick to read."""

    def size(self, image_id: str) -> Size | None:
        """The size of a surveyed image whose size the survey left out."""
        return None

    def verify(self) -> None:
        """Quick checks, so that a bad last file does not cost the hour spent on the others."""
        next(self.read(), None)

    @abstractmethod
    def read(self) -> Iterator[ImageFeatures]:
        """One image at a time."""
