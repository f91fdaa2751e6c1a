"""The commands that look into and combine stored models."""

import json
import shutil

import numpy as np
import pytest
from e2e.runs import SMALL, checkpoint_of, flip_byte, weights_of


@pytest.fixture(scope="module")
def models(gptsmith, tiny_data, tmp_path_factory):
    """Steps 0, 32 and 40 of one run."""
    run = tmp_path_factory.mktemp("models")
    gptsmith(
        "train",
        "--data",
        tiny_data,
        *SMALL,
        "--steps",
        40,
        "--log-milestones",
        "--shuffle",
        "none",
        "--out",
        run,
    )
    return [checkpoint_of(run, step) for step in (0, 32, 40)]


def test_inspect_tells_each_kind_of_folder(gptsmith, tiny_data, tiny_run, tmp_path):
    assert gptsmith.json("inspect", tiny_data)["tokenizer"] == "bytes"
    run = gptsmith.json("inspect", tiny_run)
    assert (run["kind"], run["step"], run["resumable"], run["data_matches"]) == ("run", 150, True, True)
    assert gptsmith.json("inspect", tiny_run / "latest")["resumable"]
    assert "not a model" in gptsmith.refuses("inspect", tmp_path)

    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny_run / "latest" / name, tmp_path)
    model = gptsmith.json("inspect", tmp_path)
    assert (model["kind"], model["resumable"]) == ("model", False)
    assert model["model"]["parameters"] == len(weights_of(tmp_path))
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + np.float32("nan").tobytes())
    assert "not finite" in gptsmith("inspect", tmp_path, status=2).stderr


def test_inspect_finds_damaged_data(gptsmith, tiny_data, tmp_path):
    data = shutil.copytree(tiny_data, tmp_path / "data")
    flip_byte(data / "train_000000.npy")
    assert "train_000000.npy" in gptsmith("inspect", data, status=2).stderr


def test_the_batch_of_a_step_is_the_one_that_was_trained_on(gptsmith, tiny_data, models):
    run = models[0].parent.parent
    rows = gptsmith.json("inspect", run, "--step", 3)["rows"]
    tokens = np.load(tiny_data / "train_000000.npy").tolist()
    assert [token for row in rows for token in row["ids"]] == tokens[256:384]
    assert [token for row in rows for token in row["targets"]] == tokens[257:385]
    assert rows[0]["text"] in gptsmith("inspect", run, "--step", 3).stdout
    assert "40 steps" in gptsmith.refuses("inspect", run, "--step", 41)


def test_a_damaged_checkpoint_is_not_used_as_a_model_in_silence(gptsmith, models, tmp_path):
    copy = shutil.copytree(models[2], tmp_path / "copy")
    flip_byte(copy / "model.safetensors")
    assert "does not match its checksum" in gptsmith("sample", copy, "--tokens", 1, status=None).stderr


@pytest.mark.parametrize(("flags", "shares"), [([], [1 / 3] * 3), (["--weights", "0, 1,3"], [0, 0.25, 0.75])])
def test_merge_averages(gptsmith, models, tmp_path, flags, shares):
    assert gptsmith.json("merge", *models, "--out", tmp_path, *flags)["weights"] == shares
    expected = sum(
        share * weights_of(model).astype(float) for share, model in zip(shares, models, strict=True)
    )
    np.testing.assert_array_equal(weights_of(tmp_path), expected.astype(np.float32))
    gptsmith("sample", tmp_path, "--tokens", 3)


def test_a_soup_leaves_out_what_does_not_help(gptsmith, tiny_data, models, tmp_path):
    def loss(model):
        return gptsmith.json("eval", model, "--task", "loss", "--data", tiny_data)["loss"]

    shares = gptsmith.json("merge", *models, "--out", tmp_path, "--greedy", "--data", tiny_data)["weights"]
    assert shares[0] == 0
    assert loss(tmp_path) <= min(map(loss, models))


def test_merge_refuses(gptsmith, tiny_run, models, tmp_path):
    other = shutil.copytree(models[1], tmp_path / "other")
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    vocab = tokenizer["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    for arguments, words in [
        ([models[0], tiny_run], "number of layers is 1"),
        ([models[0], other], "the tokenizer is bytes"),
        ([models[0]], "at least two"),
        ([*models, "--weights", "1,2"], "2 numbers for 3 models"),
        ([*models, "--weights", "0,0,0"], "above 0"),
        ([*models, "--greedy"], "--data"),
    ]:
        assert words in gptsmith.refuses("merge", *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert "already exists" in gptsmith.refuses("merge", *models, "--out", other)
