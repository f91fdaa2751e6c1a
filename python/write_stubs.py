"""Write the commands' type stubs, from the package that is built in the folder given."""

import importlib
import inspect
import sys
from pathlib import Path

HEAD = """# Made from the library's table of settings.
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

_Text: TypeAlias = str | os.PathLike[str]
"""


def stub_of(name: str, function: object) -> str:
    assert callable(function)
    entries = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in entries:
            entries.append("*")
        entries.append(f"{parameter.name}: {parameter.annotation} = {parameter.default}")
    listed = "".join(f"    {entry},\n" for entry in entries)
    return f"\ndef {name}(\n{listed}) -> dict[str, Any]:\n    {function.__doc__!r}\n"


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    commands = importlib.import_module("gptsmith._commands")
    stubs = (stub_of(name, getattr(commands, name)) for name in commands._COMMANDS)
    (Path(sys.argv[1]) / "gptsmith/_commands.pyi").write_text(HEAD + "".join(stubs))


if __name__ == "__main__":
    main()
