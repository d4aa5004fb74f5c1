"""Progress on standard error: a bar in a terminal or notebook, occasional lines in a log."""

import math
import sys
import time

from fitsmith.runtime.printing import progress_bar
from fitsmith.study.ledger import Ledger

_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 5.0


class Progress:
    def __init__(self, ledger: Ledger, max_configs: float, timeout: float, shown: bool) -> None:
        self._ledger, self._max_configs, self._timeout = ledger, max_configs, timeout
        self._shown = shown and sys.stderr is not None
        self._began = time.perf_counter()
        self._next = self._began if self._shown else math.inf
        self._logged = 0
        self._bar = progress_bar() if self._shown else None
        if self._bar:
            self._task = self._bar.add_task("", total=1.0)
            self._bar.start()
            self.update()

    def update(self) -> None:
        if time.perf_counter() >= self._next:
            self._draw()

    def close(self) -> None:
        if self._shown:
            self._draw()
        if self._bar:
            self._bar.stop()

    def _draw(self) -> None:
        ledger, now = self._ledger, time.perf_counter()
        self._next = now + (_REDRAW_SECONDS if self._bar else _LOG_SECONDS)
        done = ledger.configs - sum(trial.parent is None for trial in ledger.unfinished.values())
        total = "" if math.isinf(self._max_configs) else f"/{self._max_configs}"
        text = f"{done}{total} trials, {now - self._began:.0f} s"
        if best := ledger.best:
            text += f", best {best.loss:.6g}" + (
                f" at budget {best.budget:g}" if best.budget else ""
            )
        if self._bar:
            share = min(1, max(done / self._max_configs, (now - self._began) / self._timeout))
            self._bar.update(self._task, completed=share, description=text, refresh=True)
        elif (finished := len(ledger.trials) - len(ledger.unfinished)) != self._logged:
            self._logged = finished
            print(text, file=sys.stderr, flush=True)
