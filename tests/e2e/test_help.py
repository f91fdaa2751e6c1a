import re
import subprocess
from pathlib import Path

import pytest
from make_reference import reference

ROOT = Path(__file__).resolve().parents[2]


def test_every_command_has_help_with_an_example(gptsmith):
    commands = re.findall(r"^  (\w+) ", gptsmith("--help").stdout, re.MULTILINE)
    assert {"prepare", "train", "sample", "chat", "eval", "export"} <= set(commands)
    for command in commands:
        example = gptsmith(command, "--help").stdout.partition("Example")[2]
        assert f"gptsmith {command}" in example


def test_a_misspelt_command_or_flag_gets_a_suggestion(gptsmith):
    assert "did you mean train?" in gptsmith.refuses("trian")
    assert "did you mean --threads?" in gptsmith.refuses("sample", "model", "--treads", 2)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("learning-rate", "lr"),
        ("max_iters", "steps"),
        ("n-layer", "layers"),
        ("batch-size", "batch-tokens"),
    ],
)
def test_another_trainers_flag_gets_ours(gptsmith, theirs, ours):
    assert f"did you mean --{ours}?" in gptsmith.refuses("train", f"--{theirs}", 1)


def test_a_recipe_is_found_by_its_name(gptsmith, tmp_path):
    assert gptsmith.json("plan", "--config", "gpt2-124m", cwd=tmp_path)["parameters"] // 10**6 == 124
    assert "shakespeare" in gptsmith.refuses("plan", "--config", "sonnets", cwd=tmp_path)


def test_the_reference_is_what_help_says(gptsmith):
    assert (ROOT / "docs/reference.md").read_text() == reference(gptsmith.path), "run `make reference`"


def test_the_manual_names_only_flags_that_exist():
    known = set(re.findall(r"--[a-z0-9-]+", (ROOT / "docs/reference.md").read_text()))
    for name in ("switching", "tutorial", "glossary"):
        assert set(re.findall(r"`(--[a-z0-9-]+)", (ROOT / f"docs/{name}.md").read_text())) <= known, name


def test_the_manuals_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)


def test_the_walk_through_a_block_quotes_todays_code():
    def squeezed(text):
        return re.sub(r"\s+", "", re.sub(r"//.*", "", text))

    source = squeezed("".join(path.read_text() for path in (ROOT / "src/model").glob("*.h")))
    quotes = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/block.md").read_text(), re.DOTALL)
    assert quotes and [quote for quote in quotes if squeezed(quote) not in source] == []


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
