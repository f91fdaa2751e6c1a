"""Print docs/reference.md, from what the program's --help says. `make reference` writes it."""

import re
import subprocess
import sys
from pathlib import Path

OPTION = re.compile(r"^  (\S.*?)(?:  +|\n {4,})(\S.*)$", re.MULTILINE)
HEAD = """# Reference

Every command and flag, generated from `--help` by `make reference`. A value in brackets is the default. In a
config file a flag is a key without its dashes, and in [Python](python.md) a keyword with underscores.

Every command also takes `--config FILE`, a TOML file or a recipe's name, and `--json`, which makes standard
output one JSON object. The exit status is 0 on success, 2 for a wrong call or bad input, 1 for any other
failure, and 128 + N after saving on signal N.
"""
EVERYWHERE = ("-h,--help", "--config", "--json")


def help_of(program: Path, *command: str) -> str:
    return subprocess.check_output([program, *command, "--help"], text=True)


def cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;")


def section(command: str, text: str, listed_under: dict[tuple[str, str], str]) -> str:
    """A flag that an earlier command has in the same words is only named."""
    body, _, example = text.partition("Example:\n")
    rows: list[str] = []
    repeated: dict[str, list[str]] = {}
    for flag, meaning in OPTION.findall(body):
        if flag.startswith(EVERYWHERE):
            continue
        first = listed_under.setdefault((flag, meaning), command) if flag.startswith("-") else command
        if first == command:
            rows.append(f"| `{cell(flag)}` | {cell(meaning)} |\n")
        else:
            repeated.setdefault(first, []).append(f"`{flag.split()[0]}`")
    parts = [f"## {command}\n", body.splitlines()[0] + "\n", f"```sh\n{example.strip()}\n```\n"]
    parts += ["| Argument | Meaning |\n|---|---|\n" + "".join(rows)] if rows else []
    parts += [f"As in [{other}](#{other}): {', '.join(flags)}.\n" for other, flags in repeated.items()]
    return "\n".join(parts)


def reference(program: Path) -> str:
    commands = OPTION.findall(help_of(program))
    rows = "".join(f"| [{name}](#{name}) | {summary} |\n" for name, summary in commands)
    listed_under: dict[tuple[str, str], str] = {}
    sections = [section(name, help_of(program, name), listed_under) for name, _ in commands]
    return "\n".join([HEAD, "| Command | Does |\n|---|---|\n" + rows, *sections])


if __name__ == "__main__":
    print(reference(Path(sys.argv[1])), end="")
