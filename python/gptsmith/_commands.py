"""A function for each command, made from the library's table of its settings."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from . import _core
from ._errors import InputError
from ._keywords import encode_keywords, encode_text, encode_value
from ._program import run_program
from ._records import as_paths
from ._run import Run
from ._session import Session

_COMMANDS = _core.commands()
_TYPES = {
    "number": "float | str",
    "text": "_Text",
    "toggle": "bool",
    "list": "_Text | Iterable[_Text] | Mapping[str, float]",
}
_RECORDS = "_Text | Iterable[_Text | Mapping[str, Any]]"
_Result = dict[str, Any]


def _call(name: str, settings: dict[str, Any], progress: bool) -> _Result:
    session = Session(progress)
    settings = {key: list(value) if isinstance(value, Iterator) else value for key, value in settings.items()}
    messages = settings.pop("messages", None) or [] if name == "chat" else []
    listed = messages if isinstance(messages, Iterable) and not isinstance(messages, str) else [messages]
    texts = [encode_text("messages", message) for message in listed]
    keywords = encode_keywords(settings)
    for keyword in ("input", "val", "file", "data"):
        if b"-" in keywords.get(keyword, []):
            raise InputError(f"{keyword} cannot be standard input here; name a file", keyword)
    try:
        if name == "train":
            return Run(progress=progress, **settings).finish()
        result: _Result = json.loads(
            session.call(lambda: _core.run_command(session.channel, name, keywords, texts))
        )
        return result
    except InputError as error:
        if error.keyword != "ranks" or name not in ("train", "bench"):
            raise
    return run_program(name, keywords, session)


def _prepare(settings: dict[str, Any], progress: bool) -> _Result:
    if settings.get("out") is None and "config" not in settings:
        raise InputError("out is required", "out")
    out = Path(encode_value("out", settings.get("out", "data")).decode(errors="surrogateescape"))
    with contextlib.ExitStack() as files:
        paths = {key: files.enter_context(as_paths(key, settings.get(key), out)) for key in ("input", "val")}
        return _call("prepare", settings | paths, progress)


def _parameters(name: str) -> list[tuple[Parameter, str]]:
    """Each with its line of help."""
    found = []

    def add(
        keyword: str, annotation: str, help: str, is_positional: bool = False, default: object = None
    ) -> None:
        kind = Parameter.POSITIONAL_OR_KEYWORD if is_positional else Parameter.KEYWORD_ONLY
        annotation += " | None" if default is None else ""
        found.append((Parameter(keyword, kind, default=default, annotation=annotation), help))

    for keyword, form, is_positional, help, placeholder, usual in _COMMANDS[name][1]:
        choices = f" One of {placeholder.replace('|', ', ')}." if "|" in placeholder else ""
        default = f" Default: {usual[0]}." if len(usual) == 1 and usual[0] and form != "toggle" else ""
        takes_records = name == "prepare" and keyword in ("input", "val")
        add(keyword, _RECORDS if takes_records else _TYPES[form], f"{help}.{choices}{default}", is_positional)
    if name == "chat":
        add(
            "messages", "str | Iterable[str]", "The user's messages, each of which is answered in turn.", True
        )
    add("config", "_Text", "A TOML file of settings, named as the flags are. Keywords win over it.")
    add("progress", "bool", "Whether to show notices and progress on standard error.", default=True)
    return sorted(found, key=lambda entry: entry[0].kind)


def _function(name: str) -> Callable[..., _Result]:
    parameters = _parameters(name)
    positional = [one.name for one, _ in parameters if one.kind == Parameter.POSITIONAL_OR_KEYWORD]

    def function(*arguments: Any, progress: bool = True, **settings: Any) -> _Result:
        if len(arguments) > len(positional) or settings.keys() & positional[: len(arguments)]:
            raise TypeError(f"{name}() takes {', '.join(positional) or 'nothing'} by position, and each once")
        settings |= dict(zip(positional, arguments, strict=False))
        return _prepare(settings, progress) if name == "prepare" else _call(name, settings, progress)

    lines = "\n".join(f"{parameter.name}: {help}" for parameter, help in parameters)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{_COMMANDS[name][0]}. Returns what `gptsmith {name} --json` prints.\n\n{lines}\n"
    function.__dict__["__signature__"] = Signature(
        [one for one, _ in parameters], return_annotation="dict[str, Any]"
    )
    return function


bench = _function("bench")
chat = _function("chat")
eval = _function("eval")
export = _function("export")
inspect = _function("inspect")
merge = _function("merge")
plan = _function("plan")
prepare = _function("prepare")
report = _function("report")
sample = _function("sample")
score = _function("score")
tokenize = _function("tokenize")
train = _function("train")
upcycle = _function("upcycle")
