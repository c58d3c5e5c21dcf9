"""One progress bar for a whole estimation, however its work is divided."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tqdm import tqdm

from svymi.parallel import is_watched, progress_bar


@dataclass(frozen=True)
class Progress:
    """The stretch of a bar that belongs to one piece of work. Without a bar it shows nothing."""

    bar: tqdm | None = None
    start: float = 0.0
    length: float = 1.0

    def part(self, done: float, total: float, size: float = 1) -> "Progress":
        """The stretch for the next `size` units of this work, of which `done` lie behind."""
        if self.bar is None:
            return self
        unit = self.length / total
        return replace(self, start=self.start + done * unit, length=size * unit)

    def reach(self, fraction: float = 1.0) -> None:
        """Show that this share of the work is done."""
        if self.bar is not None:
            position = min(self.start + min(fraction, 1) * self.length, 1)
            self.bar.update(max(position - self.bar.n, 0))


SILENT = Progress()


@contextmanager
def showing(description: str, within: Progress | None = None) -> Iterator[Progress]:
    """A new bar with a time estimate, unless the work is part of a larger one."""
    if within is not None or not is_watched():
        yield within or SILENT
        return
    with progress_bar(description, 1, "") as bar:
        bar.bar_format = "{l_bar}{bar}| [{elapsed}<{remaining}]"
        yield Progress(bar)
