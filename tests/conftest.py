"""Fixtures for all the Python tests."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("GPTSMITH_BUILD", Path(__file__).resolve().parent.parent / "build"))


class Program:
    """Runs a built program. Arguments may be paths or numbers; `env` adds to the environment."""

    def __init__(self, path):
        assert path.exists(), f"{path} is not built"
        self.path = path

    def command(self, *arguments):
        return [str(self.path), *map(str, arguments)]

    def __call__(self, *arguments, status=0, input="", env=None, timeout=600, **options):
        """Checks the exit status, unless that is None. The output is bytes if `input` is, and else text."""
        result = subprocess.run(
            self.command(*arguments),
            input=input.encode() if isinstance(input, str) else input,
            capture_output=True,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            timeout=timeout,
            **options,
        )
        result.stderr = result.stderr.decode()
        if isinstance(input, str):
            result.stdout = result.stdout.decode(errors="surrogateescape")
        assert status in (None, result.returncode), f"exit status {result.returncode}:\n{result.stderr}"
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refuses(self, *arguments, **options):
        """Checks for exit status 2 and no result, and returns the message."""
        result = self(*arguments, status=2, **options)
        assert not result.stdout
        return result.stderr


@pytest.fixture(scope="session", autouse=True)
def children_hear_signals():
    """nohup and a shell's background jobs ignore these. A child would inherit that, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def built_program():
    """Takes a path within the build folder."""
    return lambda name: Program(BUILD / name)


@pytest.fixture(scope="session")
def gptsmith(built_program):
    return built_program("gptsmith")


@pytest.fixture(scope="session")
def real_data():
    """Gives the path of a file in $GPTSMITH_TEST_DATA, or skips the test."""

    def find(name):
        folder = os.environ.get("GPTSMITH_TEST_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs $GPTSMITH_TEST_DATA/{name}")
        return Path(folder).resolve() / name

    return find


@pytest.fixture(scope="session")
def environment():
    """Gives the folder of one of tools/environment's, or skips the test."""

    def make(name):
        tool = Path(__file__).parents[1] / "tools/environment"
        made = subprocess.run([tool, name], capture_output=True, text=True)
        if made.returncode:
            pytest.skip(f"needs {name}: {made.stderr}")
        return Path(made.stdout.strip())

    return make
