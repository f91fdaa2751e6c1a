"""A user's own questions, and `score`."""

import csv
import json
import math
import re

import pytest
from e2e.runs import log_of
from e2e.terminal import Terminal

FP32 = ("--precision", "fp32")
QUESTIONS = [
    ("The cat", ["zzqx", "follows", "9 9 9"], 1),
    ("A fox, “crow”, watches", ["the miller", "xof a"], 0),
    ("The tide greets", ["jjj", "it's", "an old crow"], 2),
]


def json_lines(make):
    return lambda path: path.write_text("".join(json.dumps(make(*item)) + "\n" for item in QUESTIONS))


def table(header, make, encoding="utf-8", delimiter=","):
    def write(path):
        with path.open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=delimiter).writerows([header, *(make(*item) for item in QUESTIONS)])

    return write


def in_columns(question, choices, answer):
    return [question, *[*choices, ""][:3], "abc"[answer]]


FORMS = {
    "letter.jsonl": json_lines(lambda q, c, a: {"question": q, "choices": c, "answer": "ABC"[a]}),
    "text.jsonl": json_lines(lambda q, c, a: {"Question": q, "Options": c, "Answer": c[a]}),
    "arc.jsonl": json_lines(
        lambda q, c, a: {"question": q, "choices": {"text": c, "label": list("123")}, "answerKey": str(a + 1)}
    ),
    "labelled.jsonl": json_lines(
        lambda q, c, a: {
            "question": q,
            "choices": [{"text": text, "label": str(i + 1)} for i, text in enumerate(c)],
            "answerKey": str(a + 1),
        }
    ),
    "sheet.csv": table(["Question", "Option A", "Option B", "Option C", "Correct answer"], in_columns),
    "json_cell.csv": table(["question", "choices", "answer"], lambda q, c, a: [q, json.dumps(c), a]),
    "pandas.csv": table(["question", "choices", "answer"], lambda q, c, a: [q, repr(c), float(a)]),
    "excel.csv": table(["Question", "A", "B", "C", "Answer"], in_columns, "utf-8-sig", ";"),
    "numbered.tsv": table(
        ["question", "choice_1", "choice_2", "choice_3", "answer"], in_columns, "utf-16", "\t"
    ),
}
PLAIN = json_lines(lambda q, c, a: {"question": q, "choices": c, "answer": a})


@pytest.fixture
def ask(gptsmith, tiny_run, tmp_path):
    """Gives the result and each item's."""

    def run(name, write, *flags):
        write(tmp_path / name)
        details = tmp_path / "details.jsonl"
        details.unlink(missing_ok=True)
        data = ["--task", "choices", "--data", tmp_path / name, "--details", details]
        result = gptsmith.json("eval", tiny_run, *data, *FP32, *flags)
        return result, [json.loads(line) for line in details.read_text().splitlines()]

    return run


@pytest.fixture
def loss_after(gptsmith, tiny_run):
    """By `score`. The tokens are bytes."""
    return lambda start, ending: (
        -sum(gptsmith.json("score", tiny_run, "--text", start + ending)["logprobs"][-len(ending) :])
    )


def test_each_choice_is_scored_after_the_question_and_a_space(ask, loss_after):
    result, items = ask("plain.jsonl", PLAIN)
    for (question, choices, answer), item in zip(QUESTIONS, items, strict=True):
        losses = [loss_after(question, " " + choice) for choice in choices]
        assert item["losses"] == pytest.approx(losses, abs=1e-3)
        assert (item["choice"], item["answer"]) == (losses.index(min(losses)), answer)
    accuracy = sum(item["choice"] == item["answer"] for item in items) / 3
    assert result["acc"] == pytest.approx(accuracy)
    assert result["acc_stderr"] == pytest.approx(math.sqrt(accuracy * (1 - accuracy) / 2))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(ask, name):
    assert ask(name, FORMS[name])[1] == ask("plain.jsonl", PLAIN)[1]


def test_a_template_lists_the_choices_and_scores_the_letter(ask, loss_after):
    _, items = ask("plain.jsonl", PLAIN, "--template", r"{{{question}}}\n{choices}\nA: {letter}")
    start = "{The cat}\nA. zzqx\nB. follows\nC. 9 9 9\nA:"
    assert items[0]["losses"] == pytest.approx(
        [loss_after(start, f" {letter}") for letter in "ABC"], abs=1e-3
    )


def test_answers_that_are_numbers_are_read_as_the_files_others_are(ask):
    def write(answers):
        rows = [f"How many?,2,1,7,{answer}\n" for answer in answers]
        return lambda path: path.write_text("question,A,B,C,answer\n" + "".join(rows))

    assert [item["answer"] for item in ask("texts.csv", write([7, 2]))[1]] == [2, 0]
    assert [item["answer"] for item in ask("indices.csv", write([0, 2]))[1]] == [0, 2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": 2}, "index from 0 to 1"),
        ({"answer": "maybe"}, "maybe"),
        ({"answer": None}, 'no "answer"'),
        ({"question": None}, 'no "question"'),
        ({"question": " "}, "question is empty"),
        ({"choices": "yes or no"}, "should be a list"),
        ({"choices": ["yes"]}, "from 2 to 256"),
        ({"choices": ["yes"] * 257}, "from 2 to 256"),
        ({"choices": ["yes", " "]}, "choice 1 is empty"),
    ],
)
def test_a_bad_record_is_refused_by_line_and_cause(gptsmith, tiny_run, tmp_path, change, cause):
    good = {"question": "Is it?", "choices": ["yes", "no"], "answer": 0}
    (tmp_path / "q.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(good | change)}\n")
    message = gptsmith.refuses("eval", tiny_run, "--task", "choices", "--data", tmp_path / "q.jsonl")
    assert re.search(r"q\.jsonl\D+2", message) and cause in message


def test_answers_may_count_from_1(ask):
    from_1 = json_lines(lambda q, c, a: {"question": q, "choices": c, "answer": a + 1})
    assert ask("from_1.jsonl", from_1, "--answers-from", 1)[1] == ask("plain.jsonl", PLAIN)[1]


@pytest.mark.parametrize(
    ("change", "flags", "said"),
    [
        ({}, [], None),
        ({"answer": 1}, [], "--answers-from 1"),
        ({"context": "A passage."}, [], 'fields not read: "context"'),
        ({"context": "A passage."}, ["--template", "{context} {question}"], None),
        ({"choices": ["no", "no"]}, [], "question 1 has the same choice twice"),
        ({"choices": ["yes", " no"]}, [], "ends with a space"),
        ({}, ["--template", "{question} {answer}"], "shows the model the answer"),
        ({}, ["--template", "{question} {letter}"], "does not show the choices"),
    ],
)
def test_a_likely_slip_is_pointed_out(gptsmith, tiny_run, tmp_path, change, flags, said):
    record = {"question": "Is it?", "choices": ["yes", "no"], "answer": 0} | change
    (tmp_path / "q.json").write_text(json.dumps([record] * 2))
    heard = gptsmith(
        "eval", tiny_run, "--task", "choices", "--data", tmp_path / "q.json", *flags, *FP32
    ).stderr
    assert said in heard if said else heard.count("\n") == 1


def test_a_run_follows_its_accuracy(train, gptsmith, tmp_path):
    PLAIN(tmp_path / "q.jsonl")
    task, template = f"choices={tmp_path / 'q.jsonl'}", "{question}: {choice}"
    train(tmp_path / "run", "--steps", 20, "--eval-task", task, "--eval-task-template", template, *FP32)
    logged = [line for line in log_of(tmp_path / "run") if "choices_acc" in line][-1]
    flags = ["--task", "choices", "--data", tmp_path / "q.jsonl", "--template", template]
    result = gptsmith.json("eval", tmp_path / "run", *flags, *FP32)
    assert (logged["choices_acc"], logged["choices_acc_norm"]) == (result["acc"], result["acc_norm"])


def test_a_terminal_shades_what_surprises_and_escapes_the_text(gptsmith, tiny_run):
    command = gptsmith.command("score", tiny_run, "--text", "The cat follows #\x1b[2J")
    with Terminal(command, NO_COLOR="") as terminal:
        shown = terminal.type("", until="0.01%")
    shaded = "".join(re.findall(r"48;5;\d+m(.*?)\x1b\[0m", shown.partition("probability below")[0]))
    assert "#" in shaded and "llows" not in shaded and "\x1b[2J" not in shown
    assert "\x1b" not in gptsmith(*command[1:]).stdout
