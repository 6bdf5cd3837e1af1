"""Progress output: a live bar on a terminal, or periodic lines in a log."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as RichProgress

from pipeline.utils.progress import Progress

_LOG_INTERVAL_SECONDS = 10  # Shows that the run is alive, without flooding the log.
_MIN_SECONDS_FOR_ESTIMATE = 2  # An earlier estimate of the remaining time is unreliable.
_LABEL_WIDTH = 10  # Characters: the longest label and a space.
_BAR_WIDTH = 16  # Characters.
_MAX_BAR_FRACTION = 0.99  # Totals are estimates, and Rich draws a full bar as finished.


class Terminal(Progress):
    """Writes progress to standard output."""

    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._display = RichProgress(
            TextColumn("{task.description}", markup=False),
            BarColumn(_BAR_WIDTH),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._bar_id = self._display.add_task("")
        self._lock = threading.Lock()
        self._stage = ""
        self._step = ""
        self._trial_summary = ""
        self._best_trial = (
            0,
            -math.inf,
        )  # Row count, then signed score: a higher fidelity ranks first.
        self._total = 0.0
        self._completed = 0.0
        self._step_start_time = 0.0
        self._last_log_time = 0.0

    def print_line(self, label: str, text: str) -> None:
        indented = text.replace("\n", "\n" + " " * _LABEL_WIDTH)
        self._console.print(f"{label:<{_LABEL_WIDTH}}{indented}" if label else text)

    @contextmanager
    def track_stage(self, name: str) -> Iterator[None]:
        self._stage = name
        self._trial_summary = ""
        self._best_trial = (0, -math.inf)
        self._last_log_time = time.monotonic()
        self.start_step("", 0)
        self._display.start()
        try:
            yield
        finally:
            self._display.live.stop()

    def start_step(self, description: str, total: float) -> None:
        self._step = description
        self._total = total
        self._completed = 0.0
        self._step_start_time = time.monotonic()
        self.advance(0)

    def advance(self, amount: float) -> None:
        with self._lock:
            self._completed += amount
            text = ", ".join(
                filter(None, [self._step, self._trial_summary, self._format_remaining_time()])
            )
            if self._console.is_terminal:
                self._display.update(
                    self._bar_id,
                    description=f"{self._stage:<{_LABEL_WIDTH}}{text}",
                    completed=min(self._completed, _MAX_BAR_FRACTION * self._total),
                    total=self._total or None,
                )
            elif text and time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS:
                self._last_log_time = time.monotonic()
                self.print_line(self._stage, f"... {text}")

    def report_trials(self, trials: list[dict[str, Any]]) -> None:
        complete = [trial for trial in trials if trial["state"] == "COMPLETE"]
        if complete:
            self._best_trial = max(
                self._best_trial,
                *((trial["rows"], trial["sign"] * trial["score"]) for trial in complete),
            )
            score = trials[-1]["sign"] * self._best_trial[1]
            self._trial_summary = f"{trials[-1]['number'] + 1} trials, best {score:.4g}"

    def _format_remaining_time(self) -> str:
        elapsed = time.monotonic() - self._step_start_time
        if elapsed < _MIN_SECONDS_FOR_ESTIMATE or not 0 < self._completed < self._total:
            return ""
        return f"about {elapsed * (self._total / self._completed - 1):,.0f} s left"
