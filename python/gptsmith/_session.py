"""Hearing the library while it works: its warnings, its progress and the text that it makes."""

import atexit
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from . import _core
from ._errors import GptsmithWarning

T = TypeVar("T")
QUIET_SECONDS = 5  # Between status lines where they cannot be redrawn.


workers: dict[threading.Thread, _core.Channel] = {}


@atexit.register
def stop_workers() -> None:
    """Such as that of a stream that was never read to its end."""
    for worker, channel in list(workers.items()):
        channel.cancel()
        if worker.is_alive():
            worker.join()


def caller_level() -> int:
    """For warnings: the first frame outside this package."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    return level


class Display:
    """Standard error, with a last line that is redrawn in a terminal or a notebook."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on and sys.stderr is not None
        self._redraws = self._is_on and ("ipykernel" in sys.modules or sys.stderr.isatty())
        self._status_width = 0
        self._last_status = time.monotonic()

    def _write(self, text: str) -> None:
        try:
            if self._is_on:
                print(text, end="", file=sys.stderr, flush=True)
        except (OSError, ValueError):  # A closed stream is no reason to end a run.
            self._is_on = False

    def line(self, text: str) -> None:
        self.status("")
        self._write(text + "\n")

    def status(self, text: str) -> None:
        if self._redraws and (text or self._status_width):
            self._write(f"\r{text:<{self._status_width}}" + ("" if text else "\r"))
            self._status_width = len(text)
        elif text and time.monotonic() - self._last_status >= QUIET_SECONDS:
            self._write(text + "\n")
            self._last_status = time.monotonic()


class Session:
    """One call, or one run."""

    def __init__(self, progress: bool) -> None:
        self.channel = _core.Channel()
        self.display = Display(progress)

    def warn(self, text: str) -> None:
        self.display.status("")
        warnings.warn(text, GptsmithWarning, stacklevel=caller_level())

    def _hear(self, seconds: float) -> Iterator[str]:
        for kind, raw in self.channel.take(seconds):
            text = raw.decode(errors="replace")
            if kind == "text":
                yield text
            elif kind != "end":
                {"warning": self.warn, "notice": self.display.line, "status": self.display.status}[kind](text)

    def catch_up(self) -> None:
        list(self._hear(0))

    def stream(self, work: Callable[[], T]) -> Generator[str, None, T]:
        """Does the work on another thread, so that this one can take Ctrl-C, and yields its text."""
        results: list[T] = []
        failures: list[BaseException] = []

        def attempt() -> None:
            try:
                results.append(work())
            except BaseException as failure:
                failures.append(failure)
            self.channel.end()

        worker = threading.Thread(target=attempt, name="gptsmith", daemon=True)
        workers[worker] = self.channel
        worker.start()
        try:
            while not results and not failures:
                yield from self._hear(0.1)
            yield from self._hear(0)
        except BaseException:
            self.channel.cancel()
            raise
        finally:
            worker.join()
            del workers[worker]
            self.display.status("")
        if failures:
            raise failures.pop()
        return results.pop()

    def call(self, work: Callable[[], T]) -> T:
        pieces = self.stream(work)
        try:
            while True:
                next(pieces)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            pieces.close()
