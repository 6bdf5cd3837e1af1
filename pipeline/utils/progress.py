"""The interface through which long computations report progress."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any


class Progress:
    """A progress reporter that does nothing. Subclasses display or log the events."""

    def track_stage(self, name: str) -> AbstractContextManager[None]:
        """Return a context whose steps belong to the stage `name`."""
        return nullcontext()

    def start_step(self, description: str, total: float) -> None:
        """Start a step. `total` is in the unit of `advance`, or 0 if unknown."""

    def advance(self, amount: float) -> None:
        """Add `amount` to the current step's progress. Thread-safe."""

    def report_trials(self, trials: list[dict[str, Any]]) -> None:
        """Report completed trials, as rows of trials.csv with the metric's `sign` added."""

    def print_line(self, label: str, text: str) -> None:
        """Print a permanent line, such as a stage's summary."""


SILENT = Progress()
