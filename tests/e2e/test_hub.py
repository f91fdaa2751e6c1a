"""Downloads from the hub."""

import json

import pytest
from e2e.loopback_hub import COMMIT, WEIGHTS, Handler, Hub


@pytest.fixture
def hub(tiny_run, tmp_path):
    hub = Hub(tiny_run / "latest", tmp_path)
    yield hub
    hub.close()


def test_the_cache_has_the_standard_layout_and_serves_from_then_on(gptsmith, hub):
    assert gptsmith.json("inspect", "owner/model", env=hub.env)["model"]["layers"] == 2
    link = hub.folder / "snapshots" / COMMIT / WEIGHTS
    assert (hub.folder / "refs" / "main").read_text() == COMMIT
    assert str(link.readlink()) == f"../../blobs/{hub.sha256}"
    assert link.read_bytes() == hub.files[WEIGHTS]

    hub.requests.clear()
    gptsmith("inspect", "owner/model", env=hub.env)
    assert {method for _, method, _, _ in hub.requests} == {"HEAD"}
    hub.requests.clear()
    gptsmith("inspect", "owner/model", env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert not hub.requests
    hub.front.RequestHandlerClass = type("Down", (Handler,), {"do_HEAD": lambda self: self.reply(503)})
    assert "in the cache" in gptsmith("inspect", "owner/model", env=hub.env).stderr


def test_the_token_goes_to_the_hub_alone(gptsmith, hub):
    result = gptsmith("inspect", "old-name", env=hub.env | {"HF_TOKEN": "made-up\n"})
    seen = {(on_storage, headers["Authorization"]) for on_storage, _, _, headers in hub.requests}
    assert seen == {(False, "Bearer made-up"), (True, None)}
    assert "made-up" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("troubles", "ranges"),
    [
        (["busy"], [None, None]),
        (["silent"], [None, None]),
        (["cut"], [None, "bytes=5000-"]),
        (["cut", "no ranges"], [None, "bytes=5000-"]),
        (["damaged"], [None, None]),
    ],
)
def test_a_troubled_download_is_tried_again(gptsmith, hub, troubles, ranges):
    hub.troubles = troubles
    gptsmith("inspect", "owner/model", env=hub.env | {"HF_HUB_DOWNLOAD_TIMEOUT": 1})
    assert hub.ranges() == ranges
    assert hub.blob.read_bytes() == hub.files[WEIGHTS]


@pytest.mark.parametrize(("length", "requests"), [(700, 1), (None, 1), ("rubbish", 2)])
def test_what_an_earlier_process_left_is_continued(gptsmith, hub, length, requests):
    left = b"rubbish" if length == "rubbish" else hub.files[WEIGHTS][:length]
    hub.blob.parent.mkdir(parents=True)
    hub.blob.with_suffix(".incomplete").write_bytes(left)
    gptsmith("inspect", "owner/model", env=hub.env)
    assert hub.ranges() == [f"bytes={len(left)}-", None][:requests]
    assert hub.blob.read_bytes() == hub.files[WEIGHTS]


def test_a_rate_limit_sets_the_wait(gptsmith, hub):
    hub.troubles = ["limited"]
    assert "again in 1.0 s" in gptsmith("inspect", "owner/model", env=hub.env).stderr


def test_a_file_that_never_matches_its_hash_is_not_kept(gptsmith, hub):
    hub.troubles = ["damaged", "damaged"]
    assert "hash" in gptsmith("inspect", "owner/model", env=hub.env, status=1).stderr
    assert not list(hub.blob.parent.glob(hub.sha256 + "*"))


def test_refusals_name_the_cause(gptsmith, hub):
    assert "HF_TOKEN" in gptsmith.refuses("inspect", "owner/other", env=hub.env)
    assert "HF_HUB_OFFLINE" in gptsmith.refuses(
        "inspect", "owner/model", env=hub.env | {"HF_HUB_OFFLINE": "1"}
    )
    assert not (hub.folder.parent).exists()
    del hub.files[WEIGHTS]
    assert "has no model.safetensors" in gptsmith.refuses("inspect", "owner/model", env=hub.env)


def test_a_chat_template_in_its_own_file_is_downloaded(gptsmith, hub, tmp_path):
    hub.files["chat_template.jinja"] = b"{% for m in messages %}### {{ m.content }}{% endfor %}"
    gptsmith("export", "owner/model", "--out", tmp_path / "export", env=hub.env)
    config = json.loads((tmp_path / "export/tokenizer_config.json").read_text())
    assert config["chat_template"].encode() == hub.files["chat_template.jinja"]
