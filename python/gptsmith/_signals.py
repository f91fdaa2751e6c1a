"""The signals with which schedulers and terminals end a process, or ask it to save."""

import contextlib
import signal
from collections.abc import Callable


def leave(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


def watch_signals(save: Callable[[], None]) -> Callable[[], None]:
    """SIGTERM and SIGHUP then unwind as Ctrl-C does, and SIGUSR1 calls `save`. Returns what undoes that.

    Handlers that the user has set stay. Only the main thread can set any.
    """
    handlers: dict[signal.Signals, Callable[[int, object], None]] = {
        signal.SIGTERM: leave,
        signal.SIGHUP: leave,
        signal.SIGUSR1: lambda number, frame: save(),
    }
    ours = {
        number: handler for number, handler in handlers.items() if signal.getsignal(number) == signal.SIG_DFL
    }
    with contextlib.suppress(ValueError):
        for number, handler in ours.items():
            signal.signal(number, handler)

    def restore() -> None:
        with contextlib.suppress(ValueError):
            for number, handler in ours.items():
                if signal.getsignal(number) is handler:
                    signal.signal(number, signal.SIG_DFL)

    return restore
