"""Training a step at a time."""

import json
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _core
from ._keywords import Value, encode_keywords
from ._session import Session
from ._signals import watch_signals


class Step(NamedTuple):
    """One update of the weights. `step` counts from 1, and `grad_norm` is from before clipping."""

    step: int
    loss: float
    lr: float
    grad_norm: float
    tokens_per_s: float


def save_and_close(
    training: _core.Training, session: Session, result: dict[str, Any], restore_signals: Callable[[], None]
) -> None:
    try:
        result.update(json.loads(training.finish() or "{}"))
    finally:
        restore_signals()
        session.catch_up()


class Run:
    """A training run, as an iterator over its steps. It takes the keywords of `train`.

    It saves when it ends, when its `with` block is left, and on Ctrl-C; `resume=True` goes on from there.
    After that, `result` holds what `train` returns.
    """

    def __init__(self, *, progress: bool = True, **settings: Value) -> None:
        self.result: dict[str, Any] = {}
        self._session = Session(progress)
        self._training = training = _core.Training(self._session.channel)
        keywords = encode_keywords(settings)
        restore_signals = watch_signals(self._session.channel.request_save)
        self._close = weakref.finalize(
            self, save_and_close, training, self._session, self.result, restore_signals
        )
        try:
            self._session.call(lambda: training.open(keywords))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> "Run":
        return self

    def __next__(self) -> Step:
        try:
            step = self._training.step()
            self._session.catch_up()
            if step is None:
                raise StopIteration
            return Step(*step)
        except BaseException:
            self.close()
            raise

    def finish(self) -> dict[str, Any]:
        """Takes all the steps that are left, and returns the result."""
        with self:
            self._session.call(self._training.take_all_steps)
        return self.result

    def close(self) -> None:
        """Saves the run as it stands, and frees its memory and its folder."""
        self._close()
