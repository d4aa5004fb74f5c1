"""A command as it runs, and what it has printed."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

from fitsmith.study.folders import made

_TAIL_BYTES = 65_536  # of the output, in which the last line is looked for
_POLL_SECONDS = 0.01
_GRACE_SECONDS = 2.0  # for a pruned command to clean up, before it is killed
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class CommandProcess:
    """Writes to `LOG.stdout.log` and `LOG.stderr.log`, and is stopped on leaving the context.

    Files, not pipes: any amount of output fits, and a child left running cannot block us.
    """

    def __init__(self, arguments: list[str], log: Path | None, unbuffered: bool) -> None:
        with ExitStack() as stack:
            log = log or Path(stack.enter_context(tempfile.TemporaryDirectory()), "output")
            made(log.parent)
            paths = [log.with_suffix(f".{stream}.log") for stream in ("stdout", "stderr")]
            # Python holds back what it prints to a file, which would be too late for pruning.
            environment = {**os.environ, "PYTHONUNBUFFERED": "1"} if unbuffered else None
            with paths[0].open("wb") as out, paths[1].open("wb") as err:
                self._files = [stack.enter_context(path.open("rb")) for path in paths]
                self._process = subprocess.Popen(
                    arguments, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment
                )
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._stack:
            if self.is_running():
                self._stop()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait(self) -> int:
        return self._process.wait()

    def new_lines(self) -> Iterator[str]:
        """The lines of both streams as they are printed, until the command ends."""
        unended = [b"", b""]
        while True:
            has_ended = not self.is_running()
            for index, file in enumerate(self._files):
                whole, _, unended[index] = (unended[index] + file.read()).rpartition(b"\n")
                # A progress bar redraws its line, and only its last state counts.
                lines = whole.split(b"\n") + [unended[index]] * has_ended
                yield from (state for line in lines for state in _decoded(line)[-1:])
            if has_ended:
                return
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_SECONDS)

    def streams(self) -> list[Iterator[str]]:
        """The lines of standard output, and those of standard error."""
        return [_lines(file, 0) for file in self._files]

    def last_lines(self) -> list[list[str]]:
        return [list(_lines(f, max(0, f.seek(0, os.SEEK_END) - _TAIL_BYTES))) for f in self._files]

    def _stop(self) -> None:
        """A wrapper script's children do the training, so they are stopped too."""
        import psutil

        family = []
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(self._process.pid).children(recursive=True)
        for process in self._process, *family:
            with suppress(psutil.Error):
                process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        for process in self._process, *family:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()


def _lines(file: IO[bytes], start: int) -> Iterator[str]:
    file.seek(start)
    for raw in file:
        yield from _decoded(raw)


def _decoded(raw: bytes) -> list[str]:
    """The lines that are not blank. A progress bar's carriage return ends a line too."""
    return list(filter(str.strip, _COLOUR.sub("", raw.decode(errors="replace")).splitlines()))
