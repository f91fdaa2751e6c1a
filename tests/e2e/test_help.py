import re
import subprocess

import pytest


def test_every_command_has_help_with_an_example(gptsmith):
    commands = re.findall(r"^  (\w+) ", gptsmith("--help").stdout, re.MULTILINE)
    assert {"prepare", "train", "sample", "chat", "eval", "export"} <= set(commands)
    for command in commands:
        example = gptsmith(command, "--help").stdout.partition("Example")[2]
        assert f"gptsmith {command}" in example


def test_a_misspelt_command_or_flag_gets_a_suggestion(gptsmith):
    assert "did you mean train?" in gptsmith.refuses("trian")
    assert "did you mean --threads?" in gptsmith.refuses("sample", "model", "--treads", 2)


def test_version_names_the_features(gptsmith):
    lines = gptsmith("--version").stdout.splitlines()
    assert re.fullmatch(r"gptsmith \d+\.\d+\.\d+", lines[0])
    assert [line.split()[0] for line in lines[1:]] == ["CPU", "CUDA", "MPI", "Parquet"]
    assert lines[1].endswith("portable")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tr", ["train"]),
        ("train --optimizer m", ["muon"]),
        ("eval --task = h", ["hellaswag"]),
        ("eval x --str", ["--stride"]),
        ("train --data d", []),
    ],
)
def test_bash_completes_commands_flags_and_choices(gptsmith, typed, offered):
    script = gptsmith("completion", "bash").stdout
    script += f"COMP_WORDS=(gptsmith {typed}); COMP_CWORD={len(typed.split())}; _gptsmith;"
    script += 'echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered
