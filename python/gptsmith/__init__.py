"""Train, evaluate and chat with small language models.

Each command of the program is a function here. Its keywords are the flags with underscores, and it returns
what `--json` prints. `Run` trains a step at a time, and `load` opens a model.
"""

from . import _core
from ._commands import (
    bench,
    chat,
    eval,
    export,
    inspect,
    merge,
    plan,
    prepare,
    report,
    sample,
    score,
    tokenize,
    train,
    upcycle,
)
from ._errors import Error, GptsmithWarning, InputError
from ._model import Model, load
from ._run import Run, Step

__version__: str = _core.version
__all__ = [
    "Error",
    "GptsmithWarning",
    "InputError",
    "Model",
    "Run",
    "Step",
    "bench",
    "chat",
    "eval",
    "export",
    "inspect",
    "load",
    "merge",
    "plan",
    "prepare",
    "report",
    "sample",
    "score",
    "tokenize",
    "train",
    "upcycle",
]
