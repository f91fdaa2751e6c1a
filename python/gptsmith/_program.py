"""The program, which alone can start several ranks."""

import json
import os
import re
import signal
import subprocess
import tempfile
from typing import Any

from ._errors import Error, InputError
from ._keywords import Keywords
from ._session import Session
from ._signals import watch_signals

PROGRAM = os.path.join(os.path.dirname(__file__), "gptsmith")


def run_program(command: str, keywords: Keywords, session: Session) -> dict[str, Any]:
    flags = [
        f"--{keyword.rstrip('_').replace('_', '-')}=".encode() + value
        for keyword, values in keywords.items()
        for value in values
    ]
    errors: list[str] = []
    # In a group of its own it hears Ctrl-C once, from us. A second would end it without saving.
    with (
        tempfile.TemporaryFile() as result,
        subprocess.Popen(
            [PROGRAM, command, "--json", *flags],
            stdin=subprocess.DEVNULL,
            stdout=result,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as program,
    ):
        restore_signals = watch_signals(lambda: program.send_signal(signal.SIGUSR1))
        try:
            for raw in program.stderr or []:
                line = raw.decode(errors="replace").rstrip()
                if errors or line.startswith("error: "):
                    errors.append(line.removeprefix("error: "))
                elif line.startswith("warning: "):
                    session.warn(line.removeprefix("warning: "))
                elif "tokens/s" in line:
                    session.display.status(line)
                else:
                    session.display.line(line)
        except BaseException:
            program.send_signal(signal.SIGINT)
            program.communicate()
            raise
        finally:
            restore_signals()
            session.display.status("")
        if status := program.wait():
            message = "\n".join(errors).partition("\n-----")[0]  # What follows is the launcher's.
            flag = re.search(r"--([a-z][a-z\d-]*)", message)
            keyword = flag[1].replace("-", "_").replace("from", "from_") if flag else ""
            raise (InputError if status == 2 else Error)(
                message or f"{command} exited with {status}", keyword
            )
        result.seek(0)
        outcome: dict[str, Any] = json.load(result)
        return outcome
