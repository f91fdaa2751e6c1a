import re


def test_every_command_has_help_with_an_example(gptsmith):
    commands = re.findall(r"^  (\w+) ", gptsmith("--help").stdout, re.MULTILINE)
    assert {"prepare", "train", "sample", "chat", "eval", "export"} <= set(commands)
    for command in commands:
        example = gptsmith(command, "--help").stdout.partition("Example")[2]
        assert f"gptsmith {command}" in example


def test_a_misspelt_command_or_flag_gets_a_suggestion(gptsmith):
    assert "did you mean train?" in gptsmith.refuses("trian")
    assert "did you mean --threads?" in gptsmith.refuses("sample", "model", "--treads", 2)
